#ifndef DECISOR_BACKEND_CPU_ROTATED_H
#define DECISOR_BACKEND_CPU_ROTATED_H

#include "backend/cpu/matmul_job.h"

/* Picks each token's biases, and which tokens get a second byte. It comes before the two tasks. */
void rotated_prepare(const ProjectJob *job);

/* An item is DEFLATE_ROWS tokens. */
void rotated_quantize_task(void *context, size_t item, size_t thread);
void matmul_rotated_task(void *context, size_t item, size_t thread);

#endif
