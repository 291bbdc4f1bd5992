/* What the ways of running a projection share. */
#ifndef DECISOR_BACKEND_CPU_PROJECTION_H
#define DECISOR_BACKEND_CPU_PROJECTION_H

#include "backend/cpu/cpu.h"

typedef struct {
    const Cpu *cpu;
    const Projection *projection;
    Batch batch;
    Rows input, output;
    size_t first_panel, end_panel;
    size_t slice_tokens;
} ProjectJob;

/* One item of a product: a panel of outputs for a slice of the tokens. */
typedef struct {
    size_t panel, next_panel;
    size_t first, tokens;
} Share;

static inline Share share_of(const ProjectJob *job, size_t item)
{
    size_t panels = job->end_panel - job->first_panel;
    size_t first = item / panels * job->slice_tokens;
    return (Share){job->first_panel + item % panels, job->first_panel + (item + 1) % panels, first,
                   size_min(job->slice_tokens, job->batch.count - first)};
}

static inline Outlet outlet_of(const ProjectJob *job, Share share)
{
    Edge edge = job->projection->edge;
    size_t column = share.panel * (edge == EDGE_SWIGLU ? PANEL / 2 : PANEL);
    return (Outlet){edge, row_at(job->output, share.first) + column, job->output.stride};
}

/* grouped.c */
void grouped_quantize(const ProjectJob *job, size_t token, const float *centre, const float *values, float *work);
void grouped_product_task(void *context, size_t item, size_t thread);

#endif
