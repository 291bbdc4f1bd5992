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
    size_t slice_tokens; /* FP32 only */
} ProjectJob;

static inline Outlet outlet_of(const ProjectJob *job, size_t panel, size_t first_token)
{
    Edge edge = job->projection->edge;
    size_t column = panel * (edge == EDGE_SWIGLU ? PANEL / 2 : PANEL);
    return (Outlet){edge, row_at(job->output, first_token) + column, job->output.stride};
}

/* grouped.c */
void grouped_quantize(const ProjectJob *job, size_t token, const Rotation *rotation, const float *values, float *work);
void grouped_product_task(void *context, size_t item, size_t thread);

#endif
