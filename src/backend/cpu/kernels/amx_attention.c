/* Attention on AMX, for q8: queries, keys, values and softmax weights in BF16, and every sum in FP32.
 *
 * The right side of a BF16 product holds pairs of neighbouring terms, so a head's page is made of whole tiles:
 *   keys   [4 groups of 16 keys][width / 2 pairs of dimensions][16 keys][2]
 *   values [2 groups of 32 keys][width / 16][16 pairs of keys][16 dimensions][2] */
#include "backend/cpu/kernels/amx.h"

#include "backend/cpu/kernels/vector_softmax.h"

enum { STEP = 32 /* terms in one tile product, and keys or dimensions in a block of sums */, BF16_BYTES = 2 };

static inline __m512i bf16_of(Vector low, Vector high)
{
    return (__m512i)_mm512_cvtne2ps_pbh(high, low);
}

static void store(char *page, size_t slot, const float *key, const float *value, size_t width)
{
    char *keys = page + slot / 16 * 16 * width * BF16_BYTES + slot % 16 * 4;
    for (size_t i = 0; i < width; i += STEP) {
        uint32_t pairs[16];
        _mm512_storeu_si512(pairs, bf16_of(vector_load(key + i), vector_load(key + i + LANES)));
        UNROLLED
        for (size_t pair = 0; pair < 16; pair++)
            memcpy(keys + (i / 2 + pair) * 64, &pairs[pair], sizeof *pairs);
    }
    bool is_storable = value_is_storable(value, width);
    if (!is_storable)
        memset(keys, 0xFF, BF16_BYTES); /* NaN */
    char *values = page + (PAGE_KEYS + slot / STEP * STEP) * width * BF16_BYTES + slot % STEP / 2 * 64;
    for (size_t i = 0; i < width; i += LANES) {
        Vector part = is_storable ? vector_load(value + i) : vector_of(0);
        __m512i low = _mm512_cvtepu16_epi32((__m256i)_mm512_cvtneps_pbh(part));
        __m512i both = _mm512_or_si512(low, _mm512_slli_epi32(low, 16));
        _mm512_mask_storeu_epi16(values + i / LANES * TILE_BYTES, slot % 2 ? 0xAAAAAAAA : 0x55555555, both);
    }
}

/* After the scores come the softmax weights, then the queries; both as [16-row groups][steps][16 rows][32 terms]. */
static inline char *weights_of(const AttendJob *job)
{
    return (char *)(job->scratch + (size_t)QUERY_TILE * SPAN_KEYS);
}

static inline char *queries_of(const AttendJob *job)
{
    return (char *)(job->scratch + 2 * (size_t)QUERY_TILE * SPAN_KEYS);
}

static inline void step_multiply(const char *left, size_t left_gap, const char *right, size_t right_gap, bool tall)
{
    _tile_loadd(4, left, 64);
    _tile_loadd(6, right, 64);
    _tile_dpbf16ps(0, 4, 6);
    _tile_loadd(7, right + right_gap, 64);
    _tile_dpbf16ps(1, 4, 7);
    if (tall) {
        _tile_loadd(5, left + left_gap, 64);
        _tile_dpbf16ps(2, 5, 6);
        _tile_dpbf16ps(3, 5, 7);
    }
}

static void weights_compute(const AttendJob *job, Softmax *softmax, ScoreTile patch, size_t padded)
{
    softmax_admit(softmax, job, patch, padded);
    for (size_t r = 0; r < patch.queries; r++) {
        const float *scores = job->scratch + r * SPAN_KEYS;
        char *weights = weights_of(job) + activation_offset(r, (size_t)SPAN_KEYS * BF16_BYTES);
        Vector largest = vector_of(softmax->largest[patch.first_query + r]);
        Vector total = vector_of(0);
        for (size_t s = 0; s < padded; s += STEP, weights += TILE_BYTES) {
            Vector low = vector_rough_exp2(vector_load(scores + s) - largest);
            Vector high = vector_rough_exp2(vector_load(scores + s + LANES) - largest);
            _mm512_store_si512(weights, bf16_of(low, high));
            total += low + high;
        }
        softmax->total[patch.first_query + r] += vector_reduce_sum(total);
    }
}

static void patch_add(const AttendJob *job, Softmax *softmax, ScoreTile patch)
{
    size_t width = job->width;
    size_t row_bytes = width * BF16_BYTES;
    size_t padded = round_up(patch.keys, STEP);
    bool tall = patch.queries > 16;
    const char *queries = queries_of(job) + patch.first_query * row_bytes;
    tiles_fence();
    for (size_t s = 0; s < padded; s += STEP) {
        const char *keys = page_of(job, patch.first_key + s) + s % PAGE_KEYS * row_bytes;
        sums_zero();
        for (size_t at = 0; at < 16 * row_bytes; at += TILE_BYTES)
            step_multiply(queries + at, 16 * row_bytes, keys + at, 16 * row_bytes, tall);
        sums_store(job->scratch + s, SPAN_KEYS * sizeof(float));
    }
    weights_compute(job, softmax, patch, padded);
    for (size_t i = 0; i < width; i += STEP) {
        float *outputs = job->outputs + patch.first_query * width + i;
        sums_load(outputs, width * sizeof(float));
        for (size_t s = 0; s < padded; s += STEP) {
            const char *values = page_of(job, patch.first_key + s) + (PAGE_KEYS + s % PAGE_KEYS) * row_bytes;
            step_multiply(weights_of(job) + s / STEP * TILE_BYTES, (size_t)16 * SPAN_KEYS * BF16_BYTES,
                          values + i / LANES * TILE_BYTES, TILE_BYTES, tall);
        }
        sums_store(outputs, width * sizeof(float));
    }
}

static void attend(const AttendJob *job)
{
    for (size_t q = 0; q < job->count; q++) {
        const float *query = job->queries + q * job->width;
        char *rounded = queries_of(job) + activation_offset(q, job->width * BF16_BYTES);
        for (size_t i = 0; i < job->width; i += STEP, rounded += TILE_BYTES)
            _mm512_store_si512(rounded, bf16_of(vector_load(query + i), vector_load(query + i + LANES)));
    }
    tiles_acquire();
    attend_in_patches(job, patch_add);
    _tile_release();
}

void amx_attention_fill(AttentionKernels *kernels)
{
    *kernels = (AttentionKernels){BF16_BYTES, store, attend, 0};
}
