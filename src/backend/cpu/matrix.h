/* Activations in FP32. */
#ifndef DECISOR_BACKEND_CPU_MATRIX_H
#define DECISOR_BACKEND_CPU_MATRIX_H

#include "backend/cpu/kernels/kernels.h"

/* A matrix of floats whose rows are padded with zeros to a multiple of CHUNK. */
typedef struct {
    float *data;
    size_t stride;
} Matrix;

static inline float *row_at(Matrix rows, size_t index)
{
    return rows.data + index * rows.stride;
}

/* A head's part of one row lies far from that of the next, where the CPU does not look ahead by itself. */
enum { ROWS_AHEAD = 4 };

static inline void floats_prefetch(const float *values, size_t count)
{
    for (size_t i = 0; i < count; i += 16)
        __builtin_prefetch(values + i, 0, 2);
}

/* The extra cache line keeps the rows of a power-of-two width from falling into one cache set. */
static inline size_t row_stride(size_t width)
{
    return round_up(width, CHUNK) + 16;
}

#endif
