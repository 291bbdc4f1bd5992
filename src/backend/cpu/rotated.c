/* Multiplies by weights that pack.c has rotated, with one scale for a token and one for an output.
 *
 * The few tokens that are read carry a sixth of an answer's squared error in the rounding of their inputs alone. So at
 * 8 bits, what that rounding leaves over is rounded too, as a second byte. Those rows are multiplied first, and their
 * results are their tokens' biases. */
#include "backend/cpu/rotated.h"

#include "backend/cpu/rounding.h"

static void row_quantize(const Kernels *kernels, const QuantizedRows *rows, size_t row, const float *values,
                         size_t width)
{
    rows->scales[row] =
        kernels->quantize(values, width, kernels->activation_flip, rows->levels + activation_offset(row, width),
                          rows->multipliers + row * width / SHORT_TERMS);
}

static void row_subtract(const Kernels *kernels, const QuantizedRows *rows, size_t row, float *restrict values,
                         size_t width)
{
    for (size_t start = 0; start < width; start += SHORT_STRETCH) {
        const int8_t *levels = rows->levels + activation_offset(row, width) + input_offset(start);
        const int16_t *multipliers = rows->multipliers + (row * width + start) / SHORT_TERMS;
        float low = rows->scales[row] * (kernels->has_short_sums ? (float)multipliers[0] : 1);
        float high = rows->scales[row] * (kernels->has_short_sums ? (float)multipliers[1] : 1);
        float steps[4] = {low, low, high, high};
        for (size_t i = 0; i < SHORT_STRETCH; i += 4)
            for (size_t j = 0; j < 4; j++)
                values[start + i + j] -= steps[j] * (float)(int8_t)(levels[i + j] ^ kernels->activation_flip);
    }
}

void rotated_quantize_task(void *context, size_t item, size_t thread)
{
    const ProjectJob *job = context;
    const Cpu *cpu = job->cpu;
    const Projection *projection = job->projection;
    size_t width = projection->width;
    size_t first = item * DEFLATE_ROWS;
    size_t count = size_min(DEFLATE_ROWS, job->span.count - first);
    Matrix rows = {cpu->workspaces[thread].work, row_stride(width)};
    for (size_t t = 0; t < count; t++) {
        Rotation rotation = {width, projection->block, input_centre(job, first + t), projection->packed.balance};
        cpu->kernels.rotate(&rotation, input_normed(job, first + t, cpu->workspaces[thread].row), row_at(rows, t));
    }
    memset(row_at(rows, count), 0, (DEFLATE_ROWS - count) * rows.stride * sizeof(float));
    const float *next[DEFLATE_ROWS];
    for (size_t t = 0; t < DEFLATE_ROWS; t++)
        next[t] = row_at(job->input, size_min(first + DEFLATE_ROWS + t, job->span.count - 1));
    cpu->kernels.deflate(rows.data, projection->packed.basis, width, rows.stride,
                         cpu->inputs.coefficients + first * RANK, next);
    for (size_t t = first; t < first + count; t++) {
        float *values = row_at(rows, t - first);
        row_quantize(&cpu->kernels, &cpu->inputs, t, values, width);
        if (cpu->remainders_before[t] < cpu->remainders_before[t + 1]) {
            row_subtract(&cpu->kernels, &cpu->inputs, t, values, width);
            row_quantize(&cpu->kernels, &cpu->remainders, cpu->remainders_before[t], values, width);
        }
    }
}

/* `first` starts a pair of tiles. */
static void rows_multiply(const Cpu *cpu, MatmulInt8 product, const QuantizedRows *rows, size_t first, size_t end)
{
    product.tokens = end - first;
    product.inputs = rows->levels + first * product.width;
    product.multipliers = rows->multipliers + first * product.width / SHORT_TERMS;
    product.input_scales = rows->scales + first;
    product.bias_starts = rows->bias_starts + first;
    product.coefficients = rows->coefficients + first * RANK;
    cpu->kernels.matmul_int8(&product);
}

void matmul_rotated_task(void *context, size_t item, size_t thread)
{
    const ProjectJob *job = context;
    const Cpu *cpu = job->cpu;
    const ThreadWorkspace *workspace = &cpu->workspaces[thread];
    const PackedWeights *packed = &job->projection->packed;
    MatmulItem tile = matmul_item(job, item);
    size_t panel_bytes = projection_panel_bytes(job->projection);
    MatmulInt8 product = {.width = job->projection->width,
                          .weights = packed->weights + tile.panel * panel_bytes,
                          .next_weights = packed->weights + tile.next_panel * panel_bytes,
                          .weight_scales = packed->scales + tile.panel * PANEL,
                          .weight_sums = packed->sums + tile.panel * PANEL,
                          .basis_products = packed->basis_products + tile.panel * RANK * PANEL,
                          .biases = packed->biases + tile.panel * PANEL * ROLE_COUNT,
                          .scratch = workspace->sums};
    if (job->projection->format.bits == 4) {
        int8_t *spread = (int8_t *)workspace->levels;
        cpu->kernels.look_up((const uint8_t *)product.weights, nibble_levels, spread, PANEL * product.width);
        product.weights = spread;
    }
    size_t first = cpu->remainders_before[tile.first];
    size_t end = cpu->remainders_before[tile.first + tile.tokens];
    if (first < end) {
        first -= first % (2 * (size_t)TILE_TOKENS);
        product.biases = memcpy(workspace->biases, product.biases, sizeof(float[ROLE_COUNT][PANEL]));
        product.output = (OutputTile){EPILOGUE_STORE, workspace->biases + (ROLE_COUNT + first) * PANEL, PANEL};
        rows_multiply(cpu, product, &cpu->remainders, first, end);
    }
    product.next_bytes = panel_bytes;
    product.output = output_tile_of(job, tile);
    rows_multiply(cpu, product, &cpu->inputs, tile.first, tile.first + tile.tokens);
}
