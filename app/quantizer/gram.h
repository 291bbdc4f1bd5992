/* What the samples say about a projection's input x: the matrix H = sum of weight * x x'. An error e in a row of
 * weights costs e'He in that row's output.
 *
 * Factored as H = M'DM, with M unit upper triangular, the cost is the sum over c of D[c] * (e[c] + M[c][c+1:]
 * e[c+1:])². So rounding from the last place to the first, each weight can make up for the errors before it, and what
 * is left of its own costs only D[c]. No sum is split between threads, so the bits do not depend on their number. */
#ifndef DECISOR_QUANTIZER_GRAM_H
#define DECISOR_QUANTIZER_GRAM_H

#include "backend/cpu/kernels/kernels.h"
#include "base/pool.h"
#include "base/system.h"

typedef struct {
    size_t inputs;
    size_t width, stride; /* the inputs padded to CHUNK; floats from row to row */
    float *values;        /* [width][stride]; only the upper triangle counts. H, and once factored M, by place */
    size_t token_count;

    /* Once factored: */
    uint32_t *order;    /* [width]: the input at each place, the weakest first. Padding counts as inputs */
    float *importances; /* [width]: D, by input */
} Gram;

/* Scratch that all of a model's Gram matrices share. */
typedef struct {
    Pool *pool;
    const Kernels *kernels;
    float *left, *right;
    struct ChannelStrength *strengths;
} GramWork;

void gram_lay_out(Gram *gram, size_t widest, Layout *layout);
void gram_work_lay_out(GramWork *work, size_t widest, Layout *layout);

void gram_begin(Gram *gram, size_t inputs);

/* Adds up to BLOCK_TOKENS rows. */
void gram_add(Gram *gram, const GramWork *work, const float *rows, size_t stride, const float *weights, size_t count);

/* False if the inputs were not finite. */
bool gram_factor(Gram *gram, const GramWork *work);

static inline float *gram_row(const Gram *gram, size_t place)
{
    return gram->values + place * gram->stride;
}

#endif
