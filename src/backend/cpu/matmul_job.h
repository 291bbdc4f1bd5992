/* What the ways of running a projection share. */
#ifndef DECISOR_BACKEND_CPU_MATMUL_JOB_H
#define DECISOR_BACKEND_CPU_MATMUL_JOB_H

#include "backend/cpu/pass.h"

typedef struct {
    const Cpu *cpu;
    const Projection *projection;
    TokenSpan span;
    Matrix input, output;
    size_t first_panel, end_panel;
    size_t slice_tokens;
} ProjectJob;

/* Returns a token's input, which is in `room` if it had to be normed. */
const float *input_normed(const ProjectJob *job, size_t token, float *room);

static inline const float *input_centre(const ProjectJob *job, size_t token)
{
    return job->projection->packed.centres + token_role(job->span.tokens[token]) * job->projection->width;
}

/* One item of a product: a panel of outputs for a slice of the tokens. */
typedef struct {
    size_t panel, next_panel;
    size_t first, tokens;
} MatmulItem;

static inline MatmulItem matmul_item(const ProjectJob *job, size_t item)
{
    size_t panels = job->end_panel - job->first_panel;
    size_t first = item / panels * job->slice_tokens;
    return (MatmulItem){job->first_panel + item % panels, job->first_panel + (item + 1) % panels, first,
                        size_min(job->slice_tokens, job->span.count - first)};
}

static inline OutputTile output_tile_of(const ProjectJob *job, MatmulItem tile)
{
    Epilogue epilogue = job->projection->epilogue;
    size_t column = tile.panel * (epilogue == EPILOGUE_SWIGLU ? PANEL / 2 : PANEL);
    return (OutputTile){epilogue, row_at(job->output, tile.first) + column, job->output.stride};
}

#endif
