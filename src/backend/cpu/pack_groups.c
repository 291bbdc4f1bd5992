/* Packs weights in groups: published integers as they are, and floats rounded to a grid for each group. */
#include <math.h>

#include "backend/cpu/cpu.h"
#include "package/coding.h"

enum { LARGEST_GROUP = 128, LANES = 8 };

/* A channel is an outlier when its variance is this many times the typical one. */
static const double outlier_ratio = 9;

Form form_choose(const Projection *projection, Precision precision)
{
    Form form = {.group = LARGEST_GROUP};
    bool has_floats = false;
    for (size_t part = 0; part < MAX_PARTS && projection->parts[part]; part++) {
        const Tensor *matrix = projection->parts[part];
        if (!tensor_has_integers(matrix) || matrix->adapter) {
            has_floats = true;
            continue;
        }
        form.bits = size_max(form.bits, matrix->coding->bits);
        while (matrix->coding->group < projection->inputs && matrix->coding->group % form.group != 0)
            form.group /= 2;
    }
    if (form.bits > 0)
        return (Form){has_floats ? 8 : form.bits, form.group, false};
    return precision == PRECISION_Q4 ? (Form){4, size_min(projection->block, LARGEST_GROUP), true} : (Form){8, 0, true};
}

void outliers_choose(Projection *projection)
{
    double *spreads = projection->statistics.squares;
    double logarithms = 0;
    size_t moving = 0;
    for (size_t i = 0; i < projection->inputs; i++) {
        logarithms += spreads[i] > 0 ? log(spreads[i]) : 0;
        moving += spreads[i] > 0;
    }
    double typical = exp(logarithms / (double)size_max(moving, 1)); /* a geometric mean hardly feels the outliers */
    Outliers *outliers = projection->packed.outliers;
    while (outliers->count < projection_outlier_room(projection)) {
        size_t largest = 0;
        for (size_t i = 1; i < projection->inputs; i++)
            largest = spreads[i] > spreads[largest] ? i : largest;
        if (spreads[largest] <= outlier_ratio * typical)
            break;
        outliers->channels[outliers->count++] = (uint32_t)largest;
        spreads[largest] = 0;
    }
}

typedef struct {
    float scale, offset;
} Grid;

/* Adding and taking away 1.5 * 2^23 rounds to the nearest integer, in a form that compilers vectorise. */
static float level_of(float value, Grid grid, float top)
{
    float level = (value - grid.offset) / grid.scale;
    level = level > 0 ? level : 0;
    return ((level < top ? level : top) + 0x1.8p23F) - 0x1.8p23F;
}

static float grid_error(const float *values, size_t count, Grid grid, float top)
{
    float sums[LANES] = {0};
    for (size_t start = 0; start < count; start += LANES) {
        for (size_t i = 0; i < LANES; i++) {
            float difference = level_of(values[start + i], grid, top) * grid.scale + grid.offset - values[start + i];
            sums[i] += difference * difference;
        }
    }
    for (size_t i = 1; i < LANES; i++)
        sums[0] += sums[i];
    return sums[0];
}

/* With 16 levels it pays to cut the extremes off. A weight that is not finite leaves a grid of NaN. */
static Grid group_round(const float *values, size_t count, size_t bits, uint8_t *levels)
{
    static const float reaches[] = {1, 0.95F, 0.9F, 0.85F};
    float top = (float)((1 << bits) - 1);
    float low = values[0];
    float high = values[0];
    for (size_t i = 0; i < count; i++) {
        low = values[i] < low ? values[i] : low;
        high = values[i] > high ? values[i] : high;
    }
    Grid best = {NAN, NAN};
    float least = INFINITY;
    for (size_t i = 0; i < (bits == 4 ? COUNT_OF(reaches) : 1); i++) {
        float range = (high - low) * reaches[i];
        Grid grid = {fmaxf(range / top, 1e-30F), (low + high - range) / 2};
        float error = grid_error(values, count, grid, top);
        best = error < least ? grid : best;
        least = error < least ? error : least;
    }
    for (size_t i = 0; i < count; i++)
        levels[i] = (uint8_t)level_of(values[i], best, top);
    return best;
}

static void levels_store(const Projection *projection, size_t output, const uint8_t *levels, uint8_t flip)
{
    size_t bits = projection->form.bits;
    uint8_t *panel = grouped_panel(projection, output / PANEL).levels;
    for (size_t i = 0; i < projection->width; i += 32 / bits) {
        uint32_t quads[2] = {0};
        memcpy(quads, levels + i, 32 / bits);
        uint32_t word = (quads[0] | quads[1] << 4) ^ flip * 0x01010101U;
        memcpy(panel + level_offset(output % PANEL, i, bits), &word, sizeof word);
    }
}

void groups_pack(const Cpu *cpu, const Projection *projection, size_t output, const Rotation *rotation,
                 const Workspace *workspace)
{
    Form form = projection->form;
    Source source = projection_source(projection, output);
    bool is_published = tensor_has_integers(source.matrix) && !source.matrix->adapter;
    uint8_t *levels = workspace->levels;
    const float *values = form.is_rotated ? workspace->work : workspace->row;
    if (is_published) {
        memset(levels, 0, projection->width);
        coding_levels(source.matrix, source.row, 0, projection->inputs, levels);
    } else {
        source_widen(projection, source, 0, projection->width, workspace->row);
    }
    if (form.is_rotated)
        cpu->kernels.rotate(rotation, workspace->row, workspace->work);

    uint8_t flip = level_flip(&cpu->kernels, form.bits);
    float gain = form.is_rotated ? (float)projection->block : 1; /* H H' is the block size, not 1 */
    GroupedPanel panel = grouped_panel(projection, output / PANEL);
    size_t index = output % PANEL;
    for (size_t start = 0; start < projection->width; start += form.group, index += PANEL) {
        Grid grid = {0};
        if (!is_published)
            grid =
                group_round(values + start, size_min(form.group, projection->width - start), form.bits, levels + start);
        else if (start < projection->inputs)
            coding_line(source.matrix, source.row, start, &grid.scale, &grid.offset);
        panel.scales[index] = grid.scale / gain;
        panel.offsets[index] = (grid.offset + (float)flip * grid.scale) / gain;
    }
    levels_store(projection, output, levels, flip);
}
