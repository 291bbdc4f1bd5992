/* Multiplies by weights that have a scale and an offset for each group of inputs.
 *
 * Published integers cannot be rotated without rounding them again, so their inputs are tamed in other ways: they are
 * centred, get a scale for each group, and the few channels that are always large stay in FP32. Those channels, and the
 * groups' offsets, form one narrow FP32 product beside the integer one. */
#include "backend/cpu/grouped.h"

void grouped_quantize(const ProjectJob *job, size_t token, const float *centre, const float *values, float *work)
{
    const Cpu *cpu = job->cpu;
    const Projection *projection = job->projection;
    const PackedWeights *packed = &projection->packed;
    float *float_inputs = row_at(cpu->float_inputs, token);
    for (size_t i = 0; i < projection->width; i++)
        work[i] = values[i] - centre[i];
    for (size_t i = 0; i < packed->outliers->count; i++) {
        float_inputs[projection_groups(projection) + i] = work[packed->outliers->channels[i]];
        work[packed->outliers->channels[i]] = 0;
    }
    cpu->kernels.quantize_groups(work, projection->width, projection->format.group,
                                 cpu->inputs.levels + activation_offset(token, projection->width),
                                 row_at(cpu->group_scales, token), float_inputs);
}

static void column_widen(const MatmulGrouped *product, const float *offsets, uint8_t flip, size_t channel,
                         float *restrict weights)
{
    uint32_t quads[PANEL];
    memcpy(quads, product->levels + level_offset(0, channel / 4 * 4, product->bits), sizeof quads);
    uint32_t shift = (uint32_t)(channel % 4 * 8) + level_shift(channel, product->bits);
    uint32_t mask = (1U << product->bits) - 1;
    size_t first = channel / product->group * PANEL;
    for (size_t j = 0; j < PANEL; j++) {
        int32_t level = (int32_t)((quads[j] >> shift & mask) ^ flip) - flip;
        weights[j] = (float)level * product->weight_scales[first + j] + offsets[first + j];
    }
}

static void lines_widen(const ShortLines *restrict lines, size_t groups, float *restrict scales,
                        float *restrict offsets)
{
    for (size_t g = 0; g < groups; g++) {
        for (size_t j = 0; j < PANEL; j++) {
            scales[g * PANEL + j] = (float)lines->multiples[g][0][j] * lines->units[0][j];
            offsets[g * PANEL + j] = (float)lines->multiples[g][1][j] * lines->units[1][j];
        }
    }
}

/* The panel as the kernel takes it. What has to be widened goes to the workspace's panel: the offsets, room for the
 * outliers' columns, the scales, and in its second half the levels. */
static GroupedPanel panel_prepare(const Cpu *cpu, const Projection *projection, size_t panel,
                                  const ThreadWorkspace *workspace)
{
    GroupedPanel weights = grouped_panel(projection, panel);
    size_t groups = projection_groups(projection);
    if (projection->format.has_short_lines) {
        weights.offsets = workspace->panel;
        weights.scales = workspace->panel + (groups + projection_outlier_room(projection)) * PANEL;
        lines_widen(weights.lines, groups, weights.scales, weights.offsets);
    } else if (projection->packed.outliers->count > 0) {
        weights.offsets = memcpy(workspace->panel, weights.offsets, groups * PANEL * sizeof(float));
    }
    if (projection->format.table) {
        uint8_t table[NIBBLE_LEVELS];
        for (size_t i = 0; i < NIBBLE_LEVELS; i++)
            table[i] = projection->format.table[i] ^ level_flip(&cpu->kernels, 8);
        float *room = workspace->panel + projection->width * PANEL / 2;
        cpu->kernels.look_up(weights.levels, (const int8_t *)table, (int8_t *)room, PANEL * projection->width);
        weights.levels = (uint8_t *)room;
    }
    return weights;
}

void matmul_grouped_task(void *context, size_t item, size_t thread)
{
    const ProjectJob *job = context;
    const Cpu *cpu = job->cpu;
    const Projection *projection = job->projection;
    const PackedWeights *packed = &projection->packed;
    const ThreadWorkspace *workspace = &cpu->workspaces[thread];
    MatmulItem tile = matmul_item(job, item);
    size_t panel = tile.panel;
    size_t groups = divide_up(projection->width, projection->format.group);
    GroupedPanel weights = panel_prepare(cpu, projection, panel, workspace);
    size_t outliers = packed->outliers->count;
    MatmulGrouped product = {.tokens = tile.tokens,
                             .width = projection->width,
                             .group = projection->format.group,
                             .bits = projection->format.table ? 8 : projection->format.bits,
                             .inputs = cpu->inputs.levels + tile.first * projection->width,
                             .input_scales = row_at(cpu->group_scales, tile.first),
                             .float_inputs = row_at(cpu->float_inputs, tile.first),
                             .stride = cpu->float_inputs.stride,
                             .float_width = groups + outliers,
                             .float_weights = weights.offsets,
                             .levels = weights.levels,
                             .weight_scales = weights.scales,
                             .next = packed->weights + tile.next_panel * projection_panel_bytes(projection),
                             .next_bytes = projection_panel_bytes(projection),
                             .biases = packed->biases + panel * PANEL * ROLE_COUNT,
                             .bias_starts = cpu->inputs.bias_starts + tile.first,
                             .scratch = workspace->levels,
                             .output = output_tile_of(job, tile)};
    for (size_t i = 0; i < outliers; i++)
        column_widen(&product, weights.offsets, level_flip(&cpu->kernels, product.bits), packed->outliers->channels[i],
                     workspace->panel + (groups + i) * PANEL);
    cpu->kernels.matmul_grouped(&product);
}
