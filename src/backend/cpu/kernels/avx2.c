/* AVX2 with FMA.
 *
 * The int8 product works in tiles of 4 tokens by 16 outputs. vpmaddubsw multiplies unsigned by signed bytes and adds
 * pairs with silent saturation. Giving it |weight| and the activation with the weight's sign keeps a pair within
 * 2 * 127 * 127, so nothing saturates and the sums are exact. 4-bit levels need no such care: 32 of their
 * products fit in 16 bits, where they are summed before they are widened. */
#include "backend/cpu/kernels/vector_avx2.h"

#include "backend/cpu/kernels/vector_rows.h"
#include "backend/cpu/kernels/vector_tiles.h"

enum { TOKENS = 4, GROUPED_TOKENS = TOKENS, NIBBLE_STRETCH = 32 };

static inline __m256i quads_multiply(__m256i inputs, __m256i weights, __m256i magnitudes)
{
    __m256i pairs = _mm256_maddubs_epi16(magnitudes, _mm256_sign_epi8(inputs, weights));
    return _mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
}

static void integer_tile(const int8_t *inputs, const int8_t *weights, size_t width, Lookahead *lookahead,
                         int32_t *output)
{
    __m256i sums[TOKENS][2] = {0};
    for (size_t start = 0; start < width; start += CHUNK, inputs += TILE_BYTES) {
        lookahead_step(lookahead);
#pragma GCC unroll 1
        for (size_t i = 0; i < CHUNK; i += 4, weights += 64) {
            __m256i low = _mm256_load_si256((const void *)weights);
            __m256i high = _mm256_load_si256((const void *)(weights + 32));
            __m256i low_magnitudes = _mm256_abs_epi8(low);
            __m256i high_magnitudes = _mm256_abs_epi8(high);
            UNROLLED
            for (size_t t = 0; t < TOKENS; t++) {
                __m256i x = _mm256_broadcastd_epi32(_mm_loadu_si32(inputs + t * CHUNK + i));
                sums[t][0] = _mm256_add_epi32(sums[t][0], quads_multiply(x, low, low_magnitudes));
                sums[t][1] = _mm256_add_epi32(sums[t][1], quads_multiply(x, high, high_magnitudes));
            }
        }
    }
    UNROLLED
    for (size_t t = 0; t < TOKENS; t++) {
        _mm256_storeu_si256((void *)(output + t * PANEL), sums[t][0]);
        _mm256_storeu_si256((void *)(output + t * PANEL + LANES), sums[t][1]);
    }
}

static void integer_product(const IntegerProduct *job)
{
    integer_product_in_halves(job, TOKENS, integer_tile);
}

/* The sums of `count` inputs, at most NIBBLE_STRETCH, for half a panel. */
ALWAYS_INLINE void stretch_sum(__m256i sums[TOKENS][2], const int8_t *inputs, const uint8_t *levels, size_t count,
                               size_t bits)
{
#pragma GCC unroll 1
    for (size_t i = 0; i < count; i += 4, levels += QUAD_BYTES) {
        __m256i weights[2] = {_mm256_load_si256((const void *)levels), _mm256_load_si256((const void *)(levels + 32))};
        UNROLLED
        for (size_t t = 0; t < TOKENS; t++) {
            __m256i x = _mm256_broadcastd_epi32(_mm_loadu_si32(inputs + t * CHUNK + i));
            UNROLLED
            for (size_t j = 0; j < 2; j++)
                sums[t][j] = bits == 4 ? _mm256_add_epi16(sums[t][j], _mm256_maddubs_epi16(weights[j], x))
                                       : _mm256_add_epi32(sums[t][j],
                                                          quads_multiply(x, weights[j], _mm256_abs_epi8(weights[j])));
        }
    }
}

ALWAYS_INLINE void group_multiply(const GroupedProduct *job, const uint8_t *levels, size_t first, size_t g, size_t half,
                                  size_t bits, Vector totals[TOKENS][PANEL / LANES])
{
    const int8_t *inputs = job->inputs + activation_offset(first, job->width);
    size_t end = size_min((g + 1) * job->group, job->width);
    __m256i whole[TOKENS][2] = {0};
    for (size_t i = g * job->group; i < end; i += NIBBLE_STRETCH) {
        __m256i sums[TOKENS][2] = {0};
        stretch_sum(sums, inputs + input_offset(i), levels + i * PANEL + half * 64, size_min(NIBBLE_STRETCH, end - i),
                    bits);
        UNROLLED
        for (size_t n = 0; n < 2 * (size_t)TOKENS; n++) {
            __m256i sum = bits == 4 ? _mm256_madd_epi16(sums[n / 2][n % 2], _mm256_set1_epi16(1)) : sums[n / 2][n % 2];
            whole[n / 2][n % 2] = _mm256_add_epi32(whole[n / 2][n % 2], sum);
        }
    }
    UNROLLED
    for (size_t n = 0; n < 2 * (size_t)TOKENS; n++) {
        size_t t = n / 2;
        size_t j = 2 * half + n % 2;
        totals[t][j] = group_add(job, first + t, g, j, _mm256_cvtepi32_ps(whole[t][n % 2]), totals[t][j]);
    }
}

static void grouped_tile(const GroupedProduct *job, const uint8_t *levels, size_t first, Lookahead *lookahead,
                         Vector totals[TOKENS][PANEL / LANES])
{
    for (size_t g = 0; g * job->group < job->width; g++) {
        lookahead_step(lookahead);
        for (size_t half = 0; half < 2; half++) {
            if (job->bits == 4)
                group_multiply(job, levels, first, g, half, 4, totals);
            else
                group_multiply(job, levels, first, g, half, 8, totals);
        }
    }
}

#include "backend/cpu/kernels/vector_groups.h"

void kernels_fill_avx2(Kernels *kernels)
{
    row_kernels_fill(kernels);
    tile_kernels_fill(kernels);
    kernels->integer_product = integer_product;
    kernels->grouped_product = grouped_product;
    kernels->has_signed_levels = true;
}
