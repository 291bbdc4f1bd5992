#ifndef DECISOR_BACKEND_CPU_ROTATED_H
#define DECISOR_BACKEND_CPU_ROTATED_H

#include "backend/cpu/matmul_job.h"

/* An item is DEFLATE_ROWS tokens. */
void rotated_quantize_task(void *context, size_t item, size_t thread);
void matmul_rotated_task(void *context, size_t item, size_t thread);

#endif
