#include "backend/patches.h"

#include <math.h>

static void pixels_read(float *values, const VisionInput *picture, size_t row, size_t column)
{
    for (size_t channel = 0; channel < 3; channel++) {
        for (size_t frame = 0; frame < 2; frame++) {
            for (size_t y = 0; y < PATCH_SIDE; y++) {
                const uint8_t *line =
                    picture->frames[frame] + ((row * PATCH_SIDE + y) * picture->width + column * PATCH_SIDE) * 3;
                for (size_t x = 0; x < PATCH_SIDE; x++)
                    *values++ = ((float)line[3 * x + channel] - 127.5F) / 127.5F;
            }
        }
    }
}

/* The two entries of the learned grid between which a patch lies along one axis, and its share of the second. */
typedef struct {
    size_t low, high;
    float share;
} Between;

static Between grid_locate(size_t index, size_t count, size_t side)
{
    double place = (double)(index * (side - 1)) / (double)(count - 1);
    return (Between){(size_t)place, size_min((size_t)place + 1, side - 1), (float)(place - floor(place))};
}

static void position_write(float *output, const Backbone *vision, Between y, Between x)
{
    size_t hidden = vision->hidden;
    const float *top = vision->ends.positions + y.low * vision->ends.position_side * hidden;
    const float *bottom = vision->ends.positions + y.high * vision->ends.position_side * hidden;
    for (size_t i = 0; i < hidden; i++) {
        float above = top[x.low * hidden + i] * (1 - x.share) + top[x.high * hidden + i] * x.share;
        float below = bottom[x.low * hidden + i] * (1 - x.share) + bottom[x.high * hidden + i] * x.share;
        output[i] = above * (1 - y.share) + below * y.share;
    }
}

PatchPlace patch_read(const Backbone *vision, const VisionInput *picture, size_t patch, float *pixels, float *position)
{
    size_t columns = picture->width / PATCH_SIDE;
    size_t row = patch / (2 * columns) * 2 + patch / 2 % 2;
    size_t column = patch % (2 * columns) / MERGED_PATCHES * 2 + patch % 2;
    size_t side = vision->ends.position_side;
    pixels_read(pixels, picture, row, column);
    position_write(position, vision, grid_locate(row, picture->height / PATCH_SIDE, side),
                   grid_locate(column, columns, side));
    return (PatchPlace){(uint32_t)row, (uint32_t)column};
}
