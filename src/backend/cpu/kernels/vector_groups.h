/* The grouped product, but for its tile. Include an instruction set's vector_*.h first, and define GROUPED_TOKENS and
 * grouped_tile().
 *
 * Nibbles are spread into bytes once a call, which all tokens then share. A token's total starts from its bias, takes
 * the FP32 columns, and then each group in order. */
#ifndef DECISOR_BACKEND_CPU_VECTOR_GROUPS_H
#define DECISOR_BACKEND_CPU_VECTOR_GROUPS_H

#include "backend/cpu/kernels/vector_tiles.h"

static const uint8_t *nibbles_spread(const uint8_t *restrict nibbles, uint8_t *restrict bytes, size_t width)
{
    for (size_t octet = 0; octet < width / 8; octet++) {
        for (size_t i = 0; i < QUAD_BYTES; i++) {
            bytes[2 * octet * QUAD_BYTES + i] = nibbles[octet * QUAD_BYTES + i] & 15;
            bytes[(2 * octet + 1) * QUAD_BYTES + i] = nibbles[octet * QUAD_BYTES + i] >> 4;
        }
    }
    return bytes;
}

static void matmul_grouped(const MatmulGrouped *job)
{
    const uint8_t *levels = job->bits == 4 ? nibbles_spread(job->levels, job->scratch, job->width) : job->levels;
    Lookahead lookahead = lookahead_over(job->next, job->next_bytes,
                                         divide_up(job->tokens, GROUPED_TOKENS) * divide_up(job->width, job->group));
    for (size_t first = 0; first < job->tokens; first += GROUPED_TOKENS) {
        size_t tokens = size_min(GROUPED_TOKENS, job->tokens - first);
        Vector totals[GROUPED_TOKENS][PANEL / LANES];
        for (size_t t = 0; t < GROUPED_TOKENS; t++) {
            size_t token = first + size_min(t, tokens - 1);
            output_prefetch(&job->output, token);
            memcpy(totals[t], job->biases + job->bias_starts[token], sizeof totals[t]);
        }
        Strip strip = {job->float_inputs + first * job->stride,
                       job->stride,
                       job->float_weights,
                       PANEL,
                       job->float_width,
                       (float *)totals,
                       PANEL,
                       true,
                       0};
        strip_multiply(strip, tokens, PANEL);
        grouped_tile(job, levels, first, &lookahead, totals);
        for (size_t t = 0; t < tokens; t++)
            results_write(job->output.epilogue, job->output.data + (first + t) * job->output.stride, totals[t]);
    }
}

#endif
