/* AVX-512 with VNNI.
 *
 * The int8 product works in tiles of 8 tokens by 32 outputs. vpdpbusd wants one side unsigned, so activations are
 * stored plus 128, and each sum starts at -128 times the sum of its weights. The grouped product
 * has the same tile, and there the levels are the unsigned side. */
#include "backend/cpu/kernels/vector_avx512.h"

#include "backend/cpu/kernels/features.h"
#include "backend/cpu/kernels/vector_quantize.h"
#include "backend/cpu/kernels/vector_tiles.h"

enum { TOKENS = 8, GROUPED_TOKENS = TOKENS, PAIR_TILE_ROWS = 8 };

/* With the intrinsics, GCC 12 copies every sum to another register and back in each round. Emulation needs them. */
#ifdef __AVX512VNNI__
#define DOT_ADD(name, sums, left, right) __asm__("vp" #name " %2, %1, %0" : "+v"(sums) : "v"(left), "v"(right))
#else
#define DOT_ADD(name, sums, left, right) \
    ((sums) = (__typeof__(sums))_mm512_##name##_epi32((__m512i)(sums), (__m512i)(left), (__m512i)(right)))
#endif

static inline __m512i quads_add(__m512i sums, __m512i unsigned_bytes, __m512i signed_bytes)
{
    DOT_ADD(dpbusd, sums, unsigned_bytes, signed_bytes);
    return sums;
}

static inline Integers pairs_add(Integers sums, Integers left, Integers right)
{
    DOT_ADD(dpwssd, sums, left, right);
    return sums;
}

ALWAYS_INLINE void integer_tile(const MatmulInt8 *job, size_t first, size_t tokens, Lookahead *lookahead)
{
    size_t width = job->width;
    const int8_t *inputs = job->inputs + activation_offset(first, width);
    const int8_t *weights = job->weights;
    __m512i sums[TOKENS][2];
    UNROLLED
    for (size_t half = 0; half < 2; half++) {
        __m512i weight_sums = _mm512_loadu_si512(job->weight_sums + half * LANES);
        UNROLLED
        for (size_t t = 0; t < tokens; t++)
            sums[t][half] = _mm512_mullo_epi32(weight_sums, _mm512_set1_epi32(-128));
    }
    for (size_t start = 0; start < width; start += CHUNK, inputs += TILE_BYTES) {
        lookahead_step(lookahead);
#pragma GCC unroll 2
        for (size_t i = 0; i < CHUNK; i += 4, weights += 64) {
            __m512i low = _mm512_load_si512(weights);
            __m512i high = _mm512_load_si512(weights + LANES * width);
            UNROLLED
            for (size_t t = 0; t < tokens; t++) {
                __m512i x = _mm512_broadcastd_epi32(_mm_loadu_si32(inputs + t * CHUNK + i));
                sums[t][0] = quads_add(sums[t][0], x, low);
                sums[t][1] = quads_add(sums[t][1], x, high);
            }
        }
    }
    UNROLLED
    for (size_t t = 0; t < tokens; t++) {
        _mm512_storeu_si512(job->scratch + t * PANEL, sums[t][0]);
        _mm512_storeu_si512(job->scratch + t * PANEL + LANES, sums[t][1]);
    }
}

static void matmul_int8(const MatmulInt8 *job)
{
    Lookahead lookahead = lookahead_start(job, divide_up(job->tokens, TOKENS) * (job->width / CHUNK));
    for (size_t first = 0; first < job->tokens; first += TOKENS) {
        size_t tokens = size_min(TOKENS, job->tokens - first);
        for (size_t t = 0; t < tokens; t++)
            output_prefetch(&job->output, first + t);
        if (tokens > TOKENS / 2)
            integer_tile(job, first, TOKENS, &lookahead);
        else
            integer_tile(job, first, TOKENS / 2, &lookahead);
        sums_write(job, first, tokens, job->scratch);
    }
}

ALWAYS_INLINE void quad_multiply(__m512i sums[TOKENS][2], const int8_t *inputs, const uint8_t *levels)
{
    __m512i low = _mm512_load_si512(levels);
    __m512i high = _mm512_load_si512(levels + 64);
    UNROLLED
    for (size_t t = 0; t < TOKENS; t++) {
        __m512i x = _mm512_broadcastd_epi32(_mm_loadu_si32(inputs + t * CHUNK));
        sums[t][0] = quads_add(sums[t][0], low, x);
        sums[t][1] = quads_add(sums[t][1], high, x);
    }
}

static void grouped_tile(const MatmulGrouped *job, const uint8_t *levels, size_t first, Lookahead *lookahead,
                         Vector totals[TOKENS][2])
{
    const int8_t *inputs = job->inputs + activation_offset(first, job->width);
    for (size_t i = 0, g = 0; i < job->width; g++) {
        lookahead_step(lookahead);
        __m512i sums[TOKENS][2] = {0};
        for (size_t end = size_min(i + job->group, job->width); i < end; i += 8) {
            quad_multiply(sums, inputs + input_offset(i), levels + i * PANEL);
            quad_multiply(sums, inputs + input_offset(i) + 4, levels + i * PANEL + QUAD_BYTES);
        }
        UNROLLED
        for (size_t t = 0; t < TOKENS; t++) {
            UNROLLED
            for (size_t half = 0; half < 2; half++)
                totals[t][half] =
                    group_add(job, first + t, g, half, _mm512_cvtepi32_ps(sums[t][half]), totals[t][half]);
        }
    }
}

#include "backend/cpu/kernels/vector_groups.h"
#include "backend/cpu/kernels/vector_pairs.h"

void kernels_fill_avx512(Kernels *kernels)
{
    quantize_kernels_fill(kernels);
    pair_kernels_fill(kernels);
    if (cpu_has_spare_adders())
        kernels->fast_attention.attend = winograd_attend;
    kernels->matmul_int8 = matmul_int8;
    kernels->matmul_grouped = matmul_grouped;
    kernels->has_signed_levels = false;
}
