#include "quantizer/grid.h"

#include "quantizer/narrow.h"

enum { CLIP_CANDIDATES = 10, TILE = 32 };

bool panel_load(const Tensor *matrix, size_t index, float *panel)
{
    size_t inputs = matrix->shape[1];
    size_t rows = size_min(PANEL, matrix->shape[0] - index * PANEL);
    float tile[PANEL][TILE] = {{0}};
    int is_finite = 1;
    for (size_t start = 0; start < inputs; start += TILE) {
        for (size_t r = 0; r < rows; r++)
            tensor_widen(matrix, (index * PANEL + r) * inputs + start, TILE, tile[r]);
        float *block = panel + start * PANEL;
        for (size_t i = 0; i < TILE; i++)
            for (size_t r = 0; r < PANEL; r++)
                block[i * PANEL + r] = tile[r][i];
        for (size_t i = 0; i < (size_t)TILE * PANEL; i++)
            is_finite &= fabsf(block[i]) < INFINITY;
    }
    return is_finite;
}

Range range_of(const float *weights, size_t count)
{
    Range range = {{0}, {0}};
    for (const float *column = weights; column < weights + count * PANEL; column += PANEL) {
        for (size_t r = 0; r < PANEL; r++) {
            range.low[r] = column[r] < range.low[r] ? column[r] : range.low[r];
            range.high[r] = column[r] > range.high[r] ? column[r] : range.high[r];
        }
    }
    return range;
}

Grid grid_fit(const Range *range, float share, ElementType type)
{
    Grid grid;
    for (size_t r = 0; r < PANEL; r++) {
        float step = element_round(type, (range->high[r] - range->low[r]) * share / (HIGHEST_LEVEL - LOWEST_LEVEL));
        grid.steps[r] = step > 0 ? step : 0x1p-14F;
        grid.zeros[r] = level_nearest((float)LOWEST_LEVEL - range->low[r] * share / grid.steps[r]);
    }
    return grid;
}

void grid_errors(const Grid *grid, const float *weights, const float *importances, size_t count, float errors[PANEL])
{
    float inverses[PANEL];
    float sums[PANEL] = {0};
    for (size_t r = 0; r < PANEL; r++)
        inverses[r] = 1 / grid->steps[r];
    for (size_t i = 0; i < count; i++) {
        float positions[PANEL];
        float levels[PANEL];
        for (size_t r = 0; r < PANEL; r++) {
            positions[r] = weights[i * PANEL + r] * inverses[r] + grid->zeros[r];
            levels[r] = level_nearest(positions[r]);
        }
        for (size_t r = 0; r < PANEL; r++)
            sums[r] += (positions[r] - levels[r]) * (positions[r] - levels[r]) * importances[i];
    }
    for (size_t r = 0; r < PANEL; r++)
        errors[r] = sums[r] * grid->steps[r] * grid->steps[r];
}

Grid grid_search(const float *weights, const float *importances, size_t count, ElementType type)
{
    Range range = range_of(weights, count);
    Grid best = grid_fit(&range, 1, type);
    float least[PANEL];
    grid_errors(&best, weights, importances, count, least);
    for (int candidate = 1; candidate < CLIP_CANDIDATES; candidate++) {
        Grid grid = grid_fit(&range, 1 - (float)candidate / (2 * CLIP_CANDIDATES), type);
        float errors[PANEL];
        grid_errors(&grid, weights, importances, count, errors);
        for (size_t r = 0; r < PANEL; r++) {
            if (errors[r] < least[r]) {
                least[r] = errors[r];
                best.steps[r] = grid.steps[r];
                best.zeros[r] = grid.zeros[r];
            }
        }
    }
    return best;
}
