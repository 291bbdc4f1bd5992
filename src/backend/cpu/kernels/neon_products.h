/* The int8 and grouped products on Arm, in tiles of 4 tokens by 16 outputs. Both sides are signed.
 *
 * Define octet_add() first. Its `first` and `second` hold four inputs each of four outputs, and it adds their products
 * with a token's eight inputs to those outputs' sums. */
#ifndef DECISOR_BACKEND_CPU_NEON_PRODUCTS_H
#define DECISOR_BACKEND_CPU_NEON_PRODUCTS_H

#include "backend/cpu/kernels/vector_tiles.h"

enum { TOKENS = 4, GROUPED_TOKENS = TOKENS, HALF_VECTORS = PANEL / 2 / LANES };

/* `count` inputs within one chunk. The weights of the next four inputs lie `quad_stride` bytes on. */
ALWAYS_INLINE void stretch_add(int32x4_t sums[TOKENS][HALF_VECTORS], const int8_t *inputs, const int8_t *weights,
                               size_t quad_stride, size_t count)
{
#pragma GCC unroll 1
    for (size_t i = 0; i < count; i += 8, weights += 2 * quad_stride) {
        UNROLLED
        for (size_t j = 0; j < HALF_VECTORS; j++) {
            int8x16_t first = vld1q_s8(weights + 16 * j);
            int8x16_t second = vld1q_s8(weights + quad_stride + 16 * j);
            UNROLLED
            for (size_t t = 0; t < TOKENS; t++)
                sums[t][j] = octet_add(sums[t][j], first, second, vld1_s8(inputs + t * CHUNK + i));
        }
    }
}

static void integer_tile(const int8_t *inputs, const int8_t *weights, size_t width, Lookahead *lookahead,
                         int32_t *output)
{
    int32x4_t sums[TOKENS][HALF_VECTORS] = {0};
    for (size_t start = 0; start < width; start += CHUNK) {
        lookahead_step(lookahead);
        stretch_add(sums, inputs + input_offset(start), weights + start * (PANEL / 2), QUAD_BYTES / 2, CHUNK);
    }
    UNROLLED
    for (size_t n = 0; n < (size_t)TOKENS * HALF_VECTORS; n++)
        vst1q_s32(output + n / HALF_VECTORS * PANEL + n % HALF_VECTORS * LANES,
                  sums[n / HALF_VECTORS][n % HALF_VECTORS]);
}

static void matmul_int8(const MatmulInt8 *job)
{
    integer_product_in_halves(job, TOKENS, integer_tile);
}

static void grouped_tile(const MatmulGrouped *job, const uint8_t *levels, size_t first, Lookahead *lookahead,
                         Vector totals[TOKENS][PANEL / LANES])
{
    const int8_t *inputs = job->inputs + activation_offset(first, job->width);
    for (size_t g = 0; g * job->group < job->width; g++) {
        lookahead_step(lookahead);
        size_t end = size_min((g + 1) * job->group, job->width);
        for (size_t half = 0; half < 2; half++) {
            int32x4_t sums[TOKENS][HALF_VECTORS] = {0};
            for (size_t i = g * job->group; i < end; i += CHUNK)
                stretch_add(sums, inputs + input_offset(i), (const int8_t *)levels + i * PANEL + half * 64, QUAD_BYTES,
                            size_min(CHUNK, end - i));
            UNROLLED
            for (size_t n = 0; n < (size_t)TOKENS * HALF_VECTORS; n++) {
                size_t t = n / HALF_VECTORS;
                size_t j = half * HALF_VECTORS + n % HALF_VECTORS;
                totals[t][j] = group_add(job, first + t, g, j, vcvtq_f32_s32(sums[t][n % HALF_VECTORS]), totals[t][j]);
            }
        }
    }
}

#include "backend/cpu/kernels/vector_groups.h"

static void product_kernels_fill(Kernels *kernels)
{
    kernels->matmul_int8 = matmul_int8;
    kernels->matmul_grouped = matmul_grouped;
    kernels->has_signed_levels = true;
}

#endif
