/* A projection takes two loops over the pool: one across tokens, which norms and quantizes the input, and one across
 * panels of outputs. No sum is ever split between threads. */
#include "backend/cpu/projection.h"

enum { LARGEST_BLOCK = 1024, TOKENS_PER_TASK = 4, WIDEN_INPUTS = 1024 };

void projection_init(Projection *projection, Norm norm, Edge edge, const Tensor *const parts[MAX_PARTS])
{
    *projection = (Projection){.norm = norm, .edge = edge, .inputs = parts[0]->shape[1], .block = CHUNK};
    projection->width = round_up(projection->inputs, CHUNK);
    while (projection->block < LARGEST_BLOCK && projection->width % (2 * projection->block) == 0)
        projection->block *= 2;
    for (size_t i = 0; i < MAX_PARTS && parts[i]; i++) {
        projection->parts[i] = parts[i];
        projection->starts[i] = projection->panels * PANEL;
        projection->panels += divide_up(parts[i]->shape[0], PANEL);
    }
    if (edge == EDGE_SWIGLU)
        projection->panels = divide_up(parts[0]->shape[0], PANEL / 2);
}

Source projection_source(const Projection *projection, size_t output)
{
    size_t part = 0;
    size_t row = 0;
    if (projection->edge == EDGE_SWIGLU) {
        part = output % PANEL / (PANEL / 2);
        row = output / PANEL * (PANEL / 2) + output % (PANEL / 2);
    } else {
        while (part + 1 < MAX_PARTS && projection->parts[part + 1] && output >= projection->starts[part + 1])
            part++;
        row = output - projection->starts[part];
    }
    return (Source){row < projection->parts[part]->shape[0] ? projection->parts[part] : NULL, part, row};
}

/* Padding reads as zeros. */
void source_widen(const Projection *projection, Source source, size_t column, size_t count, float *values)
{
    size_t real = source.matrix ? size_min(count, projection->inputs - column) : 0;
    if (source.matrix && source.matrix->adapter)
        memcpy(values, row_at(projection->merged[source.part], source.row) + column, real * sizeof *values);
    else if (source.matrix)
        tensor_widen(source.matrix, source.row * projection->inputs + column, real, values);
    memset(values + real, 0, (count - real) * sizeof *values);
}

typedef float Quad __attribute__((vector_size(16)));

static inline void quads_transpose(Quad a, Quad b, Quad c, Quad d, float *panel)
{
    for (size_t i = 0; i < 4; i++)
        memcpy(panel + i * PANEL, &(Quad){a[i], b[i], c[i], d[i]}, sizeof(Quad));
}

/* Gives a panel as FP32 [width][PANEL]. Doing that for every block costs little beside the product, and spares a copy
 * of the weights at twice their size. */
void projection_widen_panel(const Projection *projection, size_t panel, float *weights)
{
    enum { GROUP = 4 };
    for (size_t first = 0; first < PANEL; first += GROUP) {
        for (size_t start = 0; start < projection->width; start += WIDEN_INPUTS) {
            Quad rows[GROUP][WIDEN_INPUTS / GROUP];
            size_t count = size_min(WIDEN_INPUTS, projection->width - start);
            for (size_t j = 0; j < GROUP; j++)
                source_widen(projection, projection_source(projection, panel * PANEL + first + j), start, count,
                             (float *)rows[j]);
            for (size_t i = 0; i < count / GROUP; i++)
                quads_transpose(rows[0][i], rows[1][i], rows[2][i], rows[3][i],
                                weights + (start + GROUP * i) * PANEL + first);
        }
    }
}

/* Returns `biases`, filled, or NULL if there are none. */
const float *projection_biases(const Projection *projection, size_t panel, float biases[PANEL])
{
    for (size_t j = 0; j < PANEL; j++) {
        Source source = projection_source(projection, panel * PANEL + j);
        biases[j] = source.matrix && source.matrix->bias ? source.matrix->bias[source.row] : 0;
    }
    return projection->parts[0]->bias ? biases : NULL;
}

void rms_norm(const Cpu *cpu, float *output, const float *input, const float *weights, size_t width)
{
    float factor = norm_factor(cpu->kernels.sum_squares(input, width), width, cpu->backbone->norm_epsilon);
    cpu->kernels.scale(output, input, factor, weights, width);
}

void norm_apply(const Cpu *cpu, float *output, const float *input, Norm norm, size_t width)
{
    if (norm.biases)
        cpu->kernels.layer_norm(output, input, norm.weights, norm.biases, cpu->backbone->norm_epsilon, width);
    else
        rms_norm(cpu, output, input, norm.weights, width);
}

static void norm_task(void *context, size_t item, size_t thread)
{
    (void)thread;
    const ProjectJob *job = context;
    for (size_t t = item * TOKENS_PER_TASK; t < size_min((item + 1) * TOKENS_PER_TASK, job->batch.count); t++)
        norm_apply(job->cpu, row_at(job->cpu->normed, t), row_at(job->input, t), job->projection->norm,
                   job->projection->inputs);
}

static void float_product_task(void *context, size_t item, size_t thread)
{
    const ProjectJob *job = context;
    Share share = share_of(job, item);
    float *weights = job->cpu->workspaces[thread].panel;
    float room[PANEL];
    const float *biases = projection_biases(job->projection, share.panel, room);
    projection_widen_panel(job->projection, share.panel, weights);
    job->cpu->kernels.float_product(&(FloatProduct){.tokens = share.tokens,
                                                    .width = job->projection->width,
                                                    .inputs = row_at(job->input, share.first),
                                                    .stride = job->input.stride,
                                                    .weights = weights,
                                                    .outlet = outlet_of(job, share),
                                                    .biases = biases});
}

static void quantize_task(void *context, size_t item, size_t thread)
{
    const ProjectJob *job = context;
    const Cpu *cpu = job->cpu;
    const Projection *projection = job->projection;
    const Workspace *workspace = &cpu->workspaces[thread];
    size_t width = projection->width;
    memset(workspace->row + projection->inputs, 0, (width - projection->inputs) * sizeof(float));
    for (size_t t = item * TOKENS_PER_TASK; t < size_min((item + 1) * TOKENS_PER_TASK, job->batch.count); t++) {
        const float *values = row_at(job->input, t);
        if (projection->norm.weights) {
            norm_apply(cpu, workspace->row, values, projection->norm, projection->inputs);
            values = workspace->row;
        }
        Role role = token_role(job->batch.tokens[t]);
        Rotation rotation = {width, projection->block, projection->packed.centres + role * width,
                             projection->packed.balance, cpu->kernels.activation_flip};
        if (projection->form.group)
            grouped_quantize(job, t, rotation.centre, values, workspace->work);
        else
            cpu->scales[t] = cpu->kernels.quantize(&rotation, values, workspace->work,
                                                   cpu->quantized + activation_offset(t, width), TILE_BYTES);
        cpu->bias_starts[t] = role * PANEL;
    }
}

static void integer_product_task(void *context, size_t item, size_t thread)
{
    const ProjectJob *job = context;
    const Cpu *cpu = job->cpu;
    const Packed *packed = &job->projection->packed;
    size_t width = job->projection->width;
    Share share = share_of(job, item);
    size_t panel = share.panel;
    size_t panel_bytes = projection_panel_bytes(job->projection);
    const int8_t *weights = packed->weights + panel * panel_bytes;
    if (job->projection->form.bits == 4) {
        int8_t *spread = (int8_t *)cpu->workspaces[thread].levels;
        cpu->kernels.look_up((const uint8_t *)weights, nibble_levels, spread, PANEL * width);
        weights = spread;
    }
    cpu->kernels.integer_product(&(IntegerProduct){.tokens = share.tokens,
                                                   .width = width,
                                                   .inputs = cpu->quantized + share.first * width,
                                                   .input_scales = cpu->scales + share.first,
                                                   .bias_starts = cpu->bias_starts + share.first,
                                                   .weights = weights,
                                                   .next_weights = packed->weights + share.next_panel * panel_bytes,
                                                   .next_bytes = panel_bytes,
                                                   .weight_scales = packed->scales + panel * PANEL,
                                                   .weight_sums = packed->sums + panel * PANEL,
                                                   .biases = packed->biases + panel * PANEL * ROLE_COUNT,
                                                   .scratch = cpu->workspaces[thread].sums,
                                                   .outlet = outlet_of(job, share)});
}

static void statistics_add(Projection *projection, Batch batch, Rows input)
{
    Statistics *statistics = &projection->statistics;
    for (size_t t = 0; t < batch.count; t++) {
        Role role = token_role(batch.tokens[t]);
        const float *values = row_at(input, t);
        statistics->counts[role]++;
        for (size_t i = 0; i < projection->inputs; i++) {
            statistics->sums[role * projection->width + i] += values[i];
            statistics->squares[i] += (double)values[i] * values[i];
        }
    }
}

/* Where a site's panels go in two calls, the first stands for both. */
static void tap_show(const Pass *pass, const ProjectJob *job)
{
    const Cpu *cpu = pass->cpu;
    if (cpu->backbone->architecture == ARCHITECTURE_TOWER || job->first_panel > 0)
        return;
    for (Site site = 0; site < SITE_COUNT; site++)
        if (job->projection == &cpu->layers[pass->at.layer].projections[site])
            pass->mode.tap->see(pass->mode.tap->context,
                                &(Sighting){pass->at.layer, site, job->batch.tokens, job->batch.count, job->input.data,
                                            job->input.stride});
}

void projection_release(const Projection *projection)
{
    for (size_t i = 0; i < MAX_PARTS; i++)
        tensor_release(projection->parts[i]);
}

/* Where there are too few panels to give each thread that many items, the tokens are cut too. */
static void products_run(ProjectJob *job, size_t items_per_thread, PoolTask task)
{
    size_t panels = job->end_panel - job->first_panel;
    size_t slices = divide_up(items_per_thread * pool_threads(job->cpu->pool), panels);
    job->slice_tokens = round_up(divide_up(job->batch.count, slices), 2 * (size_t)TILE_TOKENS);
    pool_run(job->cpu->pool, panels * divide_up(job->batch.count, job->slice_tokens), task, job);
}

void project_panels(const Pass *pass, Projection *projection, Batch batch, Rows input, Rows output, size_t first_panel,
                    size_t end_panel)
{
    const Cpu *cpu = pass->cpu;
    if (batch.count == 0)
        return;
    ProjectJob job = {cpu, projection, batch, input, output, first_panel, end_panel, batch.count};
    size_t token_tasks = divide_up(batch.count, TOKENS_PER_TASK);
    if (pass->mode.is_integer && projection->packed.weights) {
        pool_run(cpu->pool, token_tasks, quantize_task, &job);
        products_run(&job, 6, projection->form.group ? grouped_product_task : integer_product_task);
        return;
    }
    if (projection->norm.weights) {
        pool_run(cpu->pool, token_tasks, norm_task, &job);
        job.input = cpu->normed;
    }
    if (pass->mode.gathers && projection->statistics.sums)
        statistics_add(projection, batch, job.input);
    if (pass->mode.tap)
        tap_show(pass, &job);
    if (!projection_load(pass->cpu, projection))
        return;
    products_run(&job, 2, float_product_task); /* fewer, since each item widens its weights */
    if (pass->mode.is_frugal)
        projection_release(projection);
}

void project(const Pass *pass, Projection *projection, Batch batch, Rows input, Rows output)
{
    project_panels(pass, projection, batch, input, output, 0, projection->panels);
}
