/* The int8 product for x86 without VNNI, for any vector width. Include an instruction set's vector_*.h first, and
 * define SHORT_TILE_TOKENS, pairs_add(), and bytes_add(), which is vpmaddubsw and a 16-bit addition.
 *
 * Widening a sum to 32 bits costs as much as a multiplication, so it is done once in eight; kernels.h has the limits
 * that allow this. Activations are stored plus 128, and each short sum starts at what takes that back out. It may wrap
 * on the way, since it ends in range. A tile is SHORT_TILE_TOKENS by two vectors of outputs. */
#ifndef DECISOR_BACKEND_CPU_VECTOR_SHORTS_H
#define DECISOR_BACKEND_CPU_VECTOR_SHORTS_H

#include "backend/cpu/kernels/vector_integers.h"
#include "backend/cpu/kernels/vector_math.h"

enum { L1_INPUTS = 512 /* of a whole panel, which stay in L1 while the tokens go past */, QUAD_STRIDE = 64 };

/* Two vectors of a panel's outputs, for up to L1_INPUTS inputs. */
typedef struct {
    const int8_t *weights[2];
    Integers starts[L1_INPUTS / SHORT_STRETCH][2];
} ShortColumns;

/* Some tokens, from one input on. */
typedef struct {
    const int8_t *bytes;
    const int16_t *multipliers;
    size_t stride; /* of the multipliers */
} ShortRows;

static inline Integers quads_at(const int8_t *weights, size_t input)
{
    return *(const Integers *)(const void *)(weights + input * (QUAD_STRIDE / 4));
}

static void columns_prepare(ShortColumns *columns, const MatmulInt8 *job, size_t output, size_t first, size_t count)
{
    Integers middle = (Integers)((Shorts){0} + 0x8080);
    for (size_t j = 0; j < 2; j++) {
        columns->weights[j] = job->weights + weight_offset(output + j * LANES, first, job->width);
        for (size_t start = 0; start < count; start += SHORT_STRETCH) {
            Integers sums = {0};
            UNROLLED
            for (size_t i = 0; i < SHORT_STRETCH; i += 4)
                sums = bytes_add(sums, middle, quads_at(columns->weights[j], start + i));
            columns->starts[start / SHORT_STRETCH][j] = (Integers)(-(Shorts)sums);
        }
    }
}

ALWAYS_INLINE void short_stretch_add(const int8_t *low, const int8_t *high, const Integers starts[2], ShortRows rows,
                                     Integers *totals)
{
    Integers sums[SHORT_TILE_TOKENS][2];
    UNROLLED
    for (size_t n = 0; n < 2 * (size_t)SHORT_TILE_TOKENS; n++)
        sums[n / 2][n % 2] = starts[n % 2];
    UNROLLED
    for (size_t i = 0; i < SHORT_STRETCH; i += 4) {
        Integers weights[2] = {quads_at(low, i), quads_at(high, i)};
        UNROLLED
        for (size_t t = 0; t < SHORT_TILE_TOKENS; t++) {
            Integers quads = word_spread(rows.bytes + t * CHUNK + i);
            sums[t][0] = bytes_add(sums[t][0], quads, weights[0]);
            sums[t][1] = bytes_add(sums[t][1], quads, weights[1]);
        }
    }
    UNROLLED
    for (size_t t = 0; t < SHORT_TILE_TOKENS; t++, totals += PANEL / LANES) {
        Integers factors = word_spread(rows.multipliers + t * rows.stride);
        totals[0] = pairs_add(totals[0], sums[t][0], factors);
        totals[1] = pairs_add(totals[1], sums[t][1], factors);
    }
}

/* Inlined, its pointers would be spilled. */
__attribute__((noinline)) static void short_tile_add(const ShortColumns *columns, ShortRows rows, size_t count,
                                                     int32_t *totals)
{
    const int8_t *low = columns->weights[0];
    const int8_t *high = columns->weights[1];
    for (size_t n = 0; n < count / SHORT_STRETCH; n++) {
        short_stretch_add(low, high, columns->starts[n], rows, (void *)totals);
        low += (size_t)SHORT_STRETCH * (QUAD_STRIDE / 4);
        high += (size_t)SHORT_STRETCH * (QUAD_STRIDE / 4);
        rows.bytes += n % 2 ? TILE_BYTES - SHORT_STRETCH : SHORT_STRETCH;
        rows.multipliers += 2;
    }
}

static void matmul_short_sums(const MatmulInt8 *job)
{
    enum { OUTPUTS = 2 * LANES };
    size_t width = job->width;
    size_t tiles = divide_up(job->tokens, SHORT_TILE_TOKENS) * (PANEL / OUTPUTS);
    Lookahead lookahead = lookahead_start(job, tiles * divide_up(width, L1_INPUTS));
    for (size_t start = 0; start < width; start += L1_INPUTS) {
        size_t count = size_min(L1_INPUTS, width - start);
        ShortColumns columns[PANEL / OUTPUTS];
        for (size_t j = 0; j < PANEL; j += OUTPUTS)
            columns_prepare(&columns[j / OUTPUTS], job, j, start, count);
        for (size_t first = 0; first < job->tokens; first += SHORT_TILE_TOKENS) {
            ShortRows rows = {job->inputs + activation_offset(first, width) + input_offset(start),
                              job->multipliers + (first * width + start) / SHORT_TERMS, width / SHORT_TERMS};
            int32_t *totals = job->scratch + first * PANEL;
            size_t finished = start + count == width ? size_min(SHORT_TILE_TOKENS, job->tokens - first) : 0;
            for (size_t t = first; t < first + finished; t++)
                output_prefetch(&job->output, t);
            if (start == 0)
                memset(totals, 0, sizeof(int32_t[SHORT_TILE_TOKENS][PANEL]));
            for (size_t j = 0; j < PANEL; j += OUTPUTS) {
                lookahead_step(&lookahead);
                short_tile_add(&columns[j / OUTPUTS], rows, count, totals + j);
            }
            sums_write(job, first, finished, totals);
        }
    }
}

#endif
