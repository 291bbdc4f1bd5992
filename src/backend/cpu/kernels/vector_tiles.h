/* FP32 products and attention, for any vector width. Include an instruction set's vector_*.h first.
 *
 * Both are made of one tile: some rows of a left matrix, each element broadcast, against two vectors of a right one.
 * Every lane sums its terms in order, starting from zero, whatever the tile's height. */
#ifndef DECISOR_BACKEND_CPU_VECTOR_TILES_H
#define DECISOR_BACKEND_CPU_VECTOR_TILES_H

#include "backend/cpu/kernels/vector_softmax.h"

enum { LINE_FLOATS = 16 };

typedef struct {
    const float *left;
    size_t left_stride;
    const float *right;
    size_t right_stride;
    size_t depth;
    float *output;
    size_t output_stride;
    bool adds;    /* to what the output holds */
    size_t ahead; /* how far past each element of `left` lies one that will be read soon, or 0 */
} Strip;

ALWAYS_INLINE void tile_multiply(const Strip *strip, size_t first_row, size_t rows)
{
    Vector sums[FLOAT_TILE_ROWS][2];
    UNROLLED
    for (size_t r = 0; r < rows; r++)
        sums[r][0] = sums[r][1] = vector_of(0);
    const float *left = strip->left + first_row * strip->left_stride;
    for (size_t i = 0; i < strip->depth;) {
        for (size_t r = 0; strip->ahead > 0 && r < rows; r++)
            __builtin_prefetch(left + r * strip->left_stride + i + strip->ahead, 0, 2);
        for (size_t end = size_min(i + LINE_FLOATS, strip->depth); i < end; i++) {
            Vector low = vector_load(strip->right + i * strip->right_stride);
            Vector high = vector_load(strip->right + i * strip->right_stride + LANES);
            UNROLLED
            for (size_t r = 0; r < rows; r++) {
                Vector x = vector_of(left[r * strip->left_stride + i]);
                sums[r][0] = vector_fma(x, low, sums[r][0]);
                sums[r][1] = vector_fma(x, high, sums[r][1]);
            }
        }
    }
    UNROLLED
    for (size_t r = 0; r < rows; r++) {
        float *output = strip->output + (first_row + r) * strip->output_stride;
        vector_store(output, strip->adds ? sums[r][0] + vector_load(output) : sums[r][0]);
        vector_store(output + LANES, strip->adds ? sums[r][1] + vector_load(output + LANES) : sums[r][1]);
    }
}

/* `rows` by `columns` results, where `columns` is a multiple of two vectors. */
static void strip_multiply(Strip strip, size_t rows, size_t columns)
{
    enum { TALL = FLOAT_TILE_ROWS, MIDDLE = TALL * 2 / 3, SHORT = TALL / 3 };
    for (size_t column = 0; column < columns; column += 2 * (size_t)LANES) {
        size_t row = 0;
        for (; row + TALL <= rows; row += TALL)
            tile_multiply(&strip, row, TALL);
        for (; row + MIDDLE <= rows; row += MIDDLE)
            tile_multiply(&strip, row, MIDDLE);
        for (; row + SHORT <= rows; row += SHORT)
            tile_multiply(&strip, row, SHORT);
        for (; row < rows; row++)
            tile_multiply(&strip, row, 1);
        strip.right += 2 * (size_t)LANES;
        strip.output += 2 * (size_t)LANES;
    }
}

/* Inputs go 128 at a time, which keeps their weights in L1, and rounds less than one long sum would. */
static void matmul_f32(const MatmulF32 *job)
{
    enum { TOKENS = 48, DEPTH = 128 };
    for (size_t first = 0; first < job->tokens; first += TOKENS) {
        size_t tokens = size_min(TOKENS, job->tokens - first);
        Vector totals[TOKENS][PANEL / LANES];
        for (size_t t = 0; job->biases && t < tokens; t++)
            memcpy(totals[t], job->biases, sizeof totals[t]);
        for (size_t start = 0; start == 0 || start < job->width; start += DEPTH) {
            Strip strip = {job->inputs + first * job->stride + start,
                           job->stride,
                           job->weights + start * PANEL,
                           PANEL,
                           size_min(DEPTH, job->width - start),
                           (float *)totals,
                           PANEL,
                           start > 0 || job->biases,
                           0};
            if (start + 2 * (size_t)DEPTH <= job->width)
                strip.ahead = DEPTH;
            else if (first + 2 * (size_t)TOKENS <= job->tokens)
                strip.ahead = TOKENS * job->stride - start;
            strip_multiply(strip, tokens, PANEL);
        }
        for (size_t t = 0; t < tokens; t++)
            results_write(job->output.epilogue, job->output.data + (first + t) * job->output.stride, totals[t]);
    }
}

/* Pages are laid out as the scalar kernels store them. */
static void float_patch_add(const AttendJob *job, Softmax *softmax, ScoreTile patch)
{
    size_t width = job->width;
    size_t padded = round_up(patch.keys, 2 * (size_t)LANES);
    float *scores = job->scratch; /* [QUERY_TILE][SPAN_KEYS] */
    for (size_t s = 0; s < padded; s += PAGE_KEYS) {
        const float *keys = (const void *)page_of(job, patch.first_key + s);
        Strip strip = {
            job->queries + patch.first_query * width, width, keys, PAGE_KEYS, width, scores + s, SPAN_KEYS, false, 0};
        strip_multiply(strip, patch.queries, size_min(PAGE_KEYS, padded - s));
    }
    softmax_admit(softmax, job, patch, padded);
    for (size_t r = 0; r < patch.queries; r++) {
        size_t query = patch.first_query + r;
        float *row = scores + r * SPAN_KEYS;
        Vector largest = vector_of(softmax->largest[query]);
        Vector total = vector_of(0);
        for (size_t s = 0; s < padded; s += LANES) {
            Vector weight = vector_exp2(vector_load(row + s) - largest);
            vector_store(row + s, weight);
            total += weight;
        }
        softmax->total[query] += vector_reduce_sum(total);
    }
    for (size_t s = 0; s < patch.keys; s += PAGE_KEYS) {
        const float *keys = (const void *)page_of(job, patch.first_key + s);
        Strip strip = {scores + s,
                       SPAN_KEYS,
                       keys + PAGE_KEYS * width,
                       width,
                       size_min(PAGE_KEYS, patch.keys - s),
                       job->outputs + patch.first_query * width,
                       width,
                       true,
                       0};
        strip_multiply(strip, patch.queries, width);
    }
}

static void float_attend(const AttendJob *job)
{
    attend_in_patches(job, float_patch_add);
}

static inline void tile_kernels_fill(Kernels *kernels)
{
    kernels->matmul_f32 = matmul_f32;
    kernels->exact_attention.attend = float_attend;
    kernels->fast_attention = kernels->exact_attention;
}

#endif
