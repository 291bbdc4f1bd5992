#ifndef DECISOR_BACKEND_CPU_GROUPED_H
#define DECISOR_BACKEND_CPU_GROUPED_H

#include "backend/cpu/matmul_job.h"

void grouped_quantize(const ProjectJob *job, size_t token, const float *centre, const float *values, float *work);
void matmul_grouped_task(void *context, size_t item, size_t thread);

#endif
