/* A matrix to the tensors of compressed-tensors' `pack-quantized` format. Each panel of rows is one thread's task. */
#include "quantizer/rounding.h"
#include "quantizer/narrow.h"

typedef struct {
    const Quantizer *quantizer;
    const Tensor *matrix;
    RoundingOptions options;
    size_t inputs, group;
    float *importances; /* [inputs], of scaled weights */
    atomic_bool is_spoiled;

    uint8_t *levels; /* [rows][inputs / 2] */
    char *steps;     /* [rows][groups] */
    uint32_t *zeros; /* [rows / 8][groups] */
} Rounding;

/* Gives the levels from 0 to 15, and in `rounded` the weights that they stand for. */
static void column_round(const Grid *restrict grid, const float *restrict weights, uint8_t *restrict levels,
                         float *restrict rounded)
{
    for (size_t r = 0; r < PANEL; r++)
        rounded[r] = level_nearest(weights[r] / grid->steps[r] + grid->zeros[r]);
    for (size_t r = 0; r < PANEL; r++) {
        levels[r] = (uint8_t)((int)rounded[r] - LOWEST_LEVEL);
        rounded[r] = (rounded[r] - grid->zeros[r]) * grid->steps[r];
    }
}

static void panel_round_plainly(const Rounding *job, const ThreadScratch *scratch)
{
    for (size_t start = 0; start < job->inputs; start += job->group) {
        Range range = range_of(scratch->weights + start * PANEL, job->group);
        Grid *grid = &scratch->grids[start / job->group];
        *grid = grid_fit(&range, 1, job->matrix->type);
        float rounded[PANEL];
        for (size_t i = start; i < start + job->group; i++)
            column_round(grid, scratch->weights + i * PANEL, scratch->levels + i * PANEL, rounded);
    }
}

static void panel_scale(const Rounding *job, size_t panel, float *weights)
{
    float factors[PANEL];
    const float *divisors = job->options.row_divisors;
    for (size_t r = 0, row = panel * PANEL; r < PANEL; r++, row++)
        factors[r] = divisors && row < job->matrix->shape[0] ? 1 / divisors[row] : 1;
    for (size_t i = 0; i < job->inputs; i++) {
        float scale = job->options.column_scales[i];
        for (size_t r = 0; r < PANEL; r++)
            weights[i * PANEL + r] *= scale * factors[r];
    }
}

/* Rounds the input at `place`, moved by what is `owed` for earlier errors. Errors are kept by place, and unscaled. */
static void place_round(const Rounding *job, const ThreadScratch *scratch, size_t place, const float *owed)
{
    size_t input = job->options.gram->order[place];
    float *errors = scratch->errors + place * PANEL;
    if (input >= job->inputs) {
        memset(errors, 0, PANEL * sizeof *errors);
        return;
    }
    const float *weights = scratch->weights + input * PANEL;
    float scale = job->options.column_scales[input];
    float inverse = 1 / scale;
    float wanted[PANEL];
    float rounded[PANEL];
    for (size_t r = 0; r < PANEL; r++)
        wanted[r] = weights[r] + owed[r] * scale;
    column_round(&scratch->grids[input / job->group], wanted, scratch->levels + input * PANEL, rounded);
    for (size_t r = 0; r < PANEL; r++)
        errors[r] = (weights[r] - rounded[r]) * inverse;
}

/* What finished chunks owe this one is a matrix product; only within it do places wait for each other. */
static void chunk_round(const Rounding *job, const ThreadScratch *scratch, size_t first)
{
    const Gram *gram = job->options.gram;
    size_t end = first + CHUNK;
    float from_chunks[CHUNK][PANEL] = {{0}};
    if (end < gram->width)
        job->quantizer->kernels.matmul_f32(&(MatmulF32){.tokens = CHUNK,
                                                        .width = gram->width - end,
                                                        .inputs = gram_row(gram, first) + end,
                                                        .stride = gram->stride,
                                                        .weights = scratch->errors + end * PANEL,
                                                        .output = {EPILOGUE_STORE, from_chunks[0], PANEL}});
    for (size_t place = end; place-- > first;) {
        const float *factors = gram_row(gram, place);
        float owed[PANEL];
        memcpy(owed, from_chunks[place - first], sizeof owed);
        for (size_t done = place + 1; done < end; done++)
            for (size_t r = 0; r < PANEL; r++)
                owed[r] += factors[done] * scratch->errors[done * PANEL + r];
        place_round(job, scratch, place, owed);
    }
}

static void panel_round_with_care(const Rounding *job, const ThreadScratch *scratch, size_t panel)
{
    panel_scale(job, panel, scratch->weights);
    for (size_t start = 0; start < job->inputs; start += job->group)
        scratch->grids[start / job->group] =
            grid_search(scratch->weights + start * PANEL, job->importances + start, job->group, job->matrix->type);
    for (size_t end = job->options.gram->width; end > 0; end -= CHUNK)
        chunk_round(job, scratch, end - CHUNK);
}

static void panel_store(Rounding *job, const ThreadScratch *scratch, size_t panel)
{
    size_t groups = job->inputs / job->group;
    for (size_t r = 0, row = panel * PANEL; r < PANEL && row < job->matrix->shape[0]; r++, row++) {
        uint8_t *bytes = job->levels + row * job->inputs / 2;
        const uint8_t *levels = scratch->levels + r;
        for (size_t i = 0, count = job->inputs / 2; i < count; i++)
            bytes[i] = (uint8_t)(levels[2 * i * PANEL] | levels[(2 * i + 1) * PANEL] << 4);
        for (size_t g = 0; g < groups; g++) {
            const Grid *grid = &scratch->grids[g];
            if (!isfinite(grid->steps[r]))
                atomic_store(&job->is_spoiled, true);
            element_narrow(job->matrix->type, grid->steps[r], job->steps, row * groups + g);
            job->zeros[row / 8 * groups + g] |= (uint32_t)((int)grid->zeros[r] - LOWEST_LEVEL) << row % 8 * 4;
        }
    }
}

static void panel_task(void *context, size_t panel, size_t thread)
{
    Rounding *job = context;
    const ThreadScratch *scratch = &job->quantizer->threads[thread];
    if (!panel_load(job->matrix, panel, scratch->weights))
        atomic_store(&job->is_spoiled, true);
    if (job->options.gram)
        panel_round_with_care(job, scratch, panel);
    else
        panel_round_plainly(job, scratch);
    panel_store(job, scratch, panel);
}

static bool rounding_run(Rounding *job, Error *error)
{
    const RoundingOptions *options = &job->options;
    const Shards *shards = &job->quantizer->shards;
    for (size_t i = 0; options->gram && i < job->inputs; i++)
        job->importances[i] = options->gram->importances[i] / (options->column_scales[i] * options->column_scales[i]);
    pool_run(job->quantizer->pool, divide_up(job->matrix->shape[0], PANEL), panel_task, job);
    tensor_release(job->matrix);
    if (atomic_load(&job->is_spoiled))
        return fail(error, DECISOR_ERROR_MODEL, "%s: tensor %s holds weights that are not finite, or far too large",
                    job->matrix->file_name, job->matrix->name);
    return shards_write(shards, job->matrix, PART_LEVELS, job->levels, error) &&
           shards_write(shards, job->matrix, PART_SCALES, job->steps, error) &&
           shards_write(shards, job->matrix, PART_ZEROS, job->zeros, error);
}

bool matrix_round(const Quantizer *quantizer, const Tensor *matrix, RoundingOptions options, Error *error)
{
    Arena arena = {0};
    Rounding job = {quantizer, matrix, options, matrix->shape[1], .group = quantizer->scheme.group};
    size_t groups = job.inputs / job.group;
    job.importances = arena_array(&arena, float, job.inputs);
    job.levels = arena_array(&arena, uint8_t, matrix->elements / 2);
    job.steps = arena_allocate(&arena, matrix->shape[0] * groups, element_bytes(matrix->type));
    job.zeros = arena_array(&arena, uint32_t, divide_up(matrix->shape[0], 8) * groups);
    bool ok = arena.failed ? fail_memory(error) : rounding_run(&job, error);
    arena_free(&arena);
    return ok;
}
