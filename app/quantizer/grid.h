/* The sixteen values that a group of weights may take: (level - zero) * step, for levels from -8 to 7.
 *
 * Everything here works on a panel: PANEL rows of a matrix, transposed to [inputs][PANEL]. Rows are then the lanes of
 * plain loops, which compilers vectorise without reordering any sum. */
#ifndef DECISOR_QUANTIZER_GRID_H
#define DECISOR_QUANTIZER_GRID_H

#include "backend/cpu/kernels/kernels.h"
#include "format/tensor.h"

enum { LOWEST_LEVEL = -8, HIGHEST_LEVEL = 7 };

typedef struct {
    float low[PANEL], high[PANEL]; /* zero is always within */
} Range;

typedef struct {
    float steps[PANEL], zeros[PANEL];
} Grid;

/* Rows past the matrix's end are zeros. False if a weight is not finite. */
bool panel_load(const Tensor *matrix, size_t index, float *panel);

Range range_of(const float *weights, size_t count);

/* The compressed-tensors rule, for a share of the range. Steps are what `type` can store. */
Grid grid_fit(const Range *range, float share, ElementType type);

/* Each row's sum of squared rounding errors, each times its input's importance. */
void grid_errors(const Grid *grid, const float *weights, const float *importances, size_t count, float errors[PANEL]);

/* Of the grids from the whole range down to about half of it, each row's with the least error. */
Grid grid_search(const float *weights, const float *importances, size_t count, ElementType type);

/* Ties go to even. Adding and taking away 1.5 * 2^23 does that in any instruction set's vectors. */
static inline float level_nearest(float position)
{
    float shifted = position + 0x1.8p23F;
    float level = shifted - 0x1.8p23F;
    level = level > (float)LOWEST_LEVEL ? level : (float)LOWEST_LEVEL;
    return level < (float)HIGHEST_LEVEL ? level : (float)HIGHEST_LEVEL;
}

#endif
