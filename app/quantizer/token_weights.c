#include "quantizer/token_weights.h"

#include <stdlib.h>

#include "backend/cpu/kernels/kernels.h"

static size_t row_ends_count(const Plan *plan, const Run *run)
{
    return token_role(plan->tokens[run->first + run->count - 1]) == ROLE_ROW_END;
}

/* Runs lie depth first, so a run's descendants follow it, up to the first that starts before its end. */
static size_t rows_through(const Plan *plan, const Run *run)
{
    size_t rows = row_ends_count(plan, run);
    for (const Run *next = run + 1;
         next < plan->runs + plan->run_count && !next->is_root && next->position >= run->position + run->count; next++)
        rows += row_ends_count(plan, next);
    return rows;
}

void token_weights_make(const Plan *plan, float *weights)
{
    /* Together, the tokens that are read weigh this much beside all others. */
    const double read_share = 0.5;
    double total = 0;
    double read_total = 0;
    for (const Run *run = plan->runs; run < plan->runs + plan->run_count; run++) {
        float rows = (float)size_max(rows_through(plan, run), 1);
        for (size_t t = run->first; t < run->first + run->count; t++) {
            weights[t] = rows;
            *(token_is_read(plan->tokens[t]) ? &read_total : &total) += rows;
        }
    }
    for (size_t t = 0; t < plan->token_count; t++)
        if (token_is_read(plan->tokens[t]))
            weights[t] *= (float)fmax(read_share * total / read_total, 1);
}

static int size_order(const void *left, const void *right)
{
    return (*(const float *)left > *(const float *)right) - (*(const float *)left < *(const float *)right);
}

void token_weights_temper(const Activations *activations, size_t inputs, const float *weights, float *tempered)
{
    enum { LANES = 8 };
    /* The squared length beyond which a token counts no more, in medians. */
    const float ceiling = 4;
    float squares[BLOCK_TOKENS];
    for (size_t t = 0; t < activations->count; t++) {
        const float *row = activations->rows + t * activations->stride;
        float sums[LANES] = {0};
        for (size_t i = 0; i < inputs; i += LANES)
            for (size_t j = 0; j < LANES; j++)
                sums[j] += row[i + j] * row[i + j];
        for (size_t j = 1; j < LANES; j++)
            sums[0] += sums[j];
        tempered[t] = squares[t] = isnan(sums[0]) ? INFINITY : sums[0];
    }
    qsort(tempered, activations->count, sizeof *tempered, size_order);
    float limit = ceiling * tempered[activations->count / 2];
    for (size_t t = 0; t < activations->count; t++)
        tempered[t] = weights[t] * (squares[t] > limit ? limit / squares[t] : 1);
}
