/* Packs q4. Rotated weights are close to normal, so one scale for an output is enough, with levels that are spaced for
 * that distribution. A panel is spread into bytes before each use, and then takes q8's kernel. */
#include "backend/cpu/pack_nibbles.h"

enum { SIZES = NIBBLE_LEVELS / 2, LANES = 8 };

/* Max's levels of least squared error, in 23rds of a deviation. No sum of two leaves a signed byte, so they suit every
 * instruction set's product. */
const int8_t nibble_levels[NIBBLE_LEVELS] = {3, 9, 15, 22, 29, 37, 48, 63, -3, -9, -15, -22, -29, -37, -48, -63};

static double dot(const float *left, const float *right, size_t width)
{
    double sums[LANES] = {0};
    for (size_t start = 0; start < width; start += LANES)
        for (size_t i = 0; i < LANES; i++)
            sums[i] += (double)left[start + i] * right[start + i];
    for (size_t i = 1; i < LANES; i++)
        sums[0] += sums[i];
    return sums[0];
}

static void nearest_find(const float *restrict values, size_t width, float scale, uint8_t *restrict indices)
{
    float bounds[SIZES - 1];
    for (size_t j = 0; j + 1 < SIZES; j++)
        bounds[j] = (float)(nibble_levels[j] + nibble_levels[j + 1]) / 2 * scale;
    for (size_t i = 0; i < width; i++) {
        int index = values[i] < 0 ? SIZES : 0;
        for (size_t j = 0; j + 1 < SIZES; j++)
            index += fabsf(values[i]) > bounds[j];
        indices[i] = (uint8_t)index;
    }
}

float nibbles_pack(const Projection *projection, size_t output, const ThreadWorkspace *workspace, int32_t *sum)
{
    size_t width = projection->width;
    const float *values = workspace->work;
    uint8_t *indices = workspace->levels;
    uint8_t *panel = (uint8_t *)projection->packed.weights + output / PANEL * projection_panel_bytes(projection);
    double squares = dot(values, values, width);
    nearest_find(values, width, (float)sqrt(squares / (double)width) / 23, indices);
    int32_t total = 0;
    for (size_t i = 0; i < width; i++) {
        size_t at = weight_offset(output % PANEL, i, width);
        panel[nibble_offset(at)] |= (uint8_t)(indices[i] << nibble_shift(at));
        total += nibble_levels[indices[i]];
        workspace->row[i] = nibble_levels[indices[i]];
    }
    *sum = total;
    /* The scale of least error would shrink every product by a hundredth; this one keeps their size. */
    return squares == 0 ? 0 : (float)(squares / dot(values, workspace->row, width));
}
