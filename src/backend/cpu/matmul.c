/* A projection takes two loops over the pool: one across tokens, which norms and quantizes the input, and one across
 * panels of outputs. No sum is ever split between threads. */
#include "backend/cpu/matmul.h"

#include "backend/cpu/grouped.h"
#include "backend/cpu/lora_merge.h"
#include "backend/cpu/rotated.h"

enum { TOKENS_PER_TASK = DEFLATE_ROWS };

void rms_norm(const Cpu *cpu, float *output, const float *input, const float *weights, size_t width)
{
    float factor = norm_factor(cpu->kernels.sum_squares(input, width), width, cpu->backbone->norm_epsilon);
    cpu->kernels.scale(output, input, factor, weights, width);
}

void norm_apply(const Cpu *cpu, float *output, const float *input, Norm norm, size_t width)
{
    if (norm.kind == NORM_LAYER)
        cpu->kernels.layer_norm(output, input, norm.weights, norm.biases, cpu->backbone->norm_epsilon, width);
    else if (norm.kind == NORM_RMS)
        rms_norm(cpu, output, input, norm.weights, width);
    else
        memcpy(output, input, width * sizeof *input);
}

static void norm_task(void *context, size_t item, size_t thread)
{
    (void)thread;
    const ProjectJob *job = context;
    for (size_t t = item * TOKENS_PER_TASK; t < size_min((item + 1) * TOKENS_PER_TASK, job->span.count); t++)
        norm_apply(job->cpu, row_at(job->cpu->normed, t), row_at(job->input, t), job->projection->norm,
                   job->projection->inputs);
}

static void matmul_f32_task(void *context, size_t item, size_t thread)
{
    const ProjectJob *job = context;
    MatmulItem tile = matmul_item(job, item);
    float *weights = job->cpu->workspaces[thread].panel;
    float room[PANEL];
    const float *biases = projection_biases(job->projection, tile.panel, room);
    projection_widen_panel(job->projection, tile.panel, weights);
    job->cpu->kernels.matmul_f32(&(MatmulF32){.tokens = tile.tokens,
                                              .width = job->projection->width,
                                              .inputs = row_at(job->input, tile.first),
                                              .stride = job->input.stride,
                                              .weights = weights,
                                              .output = output_tile_of(job, tile),
                                              .biases = biases});
}

const float *input_normed(const ProjectJob *job, size_t token, float *room)
{
    const Projection *projection = job->projection;
    if (projection->norm.kind == NORM_NONE)
        return row_at(job->input, token);
    norm_apply(job->cpu, room, row_at(job->input, token), projection->norm, projection->inputs);
    memset(room + projection->inputs, 0, (projection->width - projection->inputs) * sizeof *room);
    return room;
}

/* A token takes its role's biases or, if it gets a second byte (rotated.c), that row's results. */
static void biases_choose(const ProjectJob *job)
{
    const Cpu *cpu = job->cpu;
    bool has_second_bytes = !job->projection->format.group && job->projection->format.bits == 8;
    uint32_t count = 0;
    for (size_t t = 0; t < job->span.count; t++) {
        cpu->inputs.bias_starts[t] = token_role(job->span.tokens[t]) * PANEL;
        if (has_second_bytes && token_is_read(job->span.tokens[t])) {
            cpu->remainders.bias_starts[count] = cpu->inputs.bias_starts[t];
            cpu->inputs.bias_starts[t] = (ROLE_COUNT + count++) * PANEL;
        }
        cpu->remainders_before[t + 1] = count;
    }
}

static void quantize_groups_task(void *context, size_t item, size_t thread)
{
    const ProjectJob *job = context;
    const ThreadWorkspace *workspace = &job->cpu->workspaces[thread];
    for (size_t t = item * TOKENS_PER_TASK; t < size_min((item + 1) * TOKENS_PER_TASK, job->span.count); t++)
        grouped_quantize(job, t, input_centre(job, t), input_normed(job, t, workspace->row), workspace->work);
}

/* Where a projection's panels go in two calls, the first stands for both. */
static void hook_call(const CpuPass *pass, const ProjectJob *job)
{
    const Cpu *cpu = pass->cpu;
    if (cpu->backbone->reads_patches || job->first_panel > 0)
        return;
    for (LinearRole linear = 0; linear < LINEAR_ROLES; linear++)
        if (job->projection == &cpu->layers[pass->at.layer].projections[linear])
            pass->mode.hook->observe(pass->mode.hook->context,
                                     &(Activations){pass->at.layer, linear, job->span.tokens, job->span.count,
                                                    job->input.data, job->input.stride});
}

/* Where there are too few panels to give each thread that many items, the tokens are cut too. */
static void matmul_run(ProjectJob *job, size_t items_per_thread, PoolTask task)
{
    size_t panels = job->end_panel - job->first_panel;
    size_t slices = divide_up(items_per_thread * pool_threads(job->cpu->pool), panels);
    job->slice_tokens = round_up(divide_up(job->span.count, slices), 2 * (size_t)TILE_TOKENS);
    pool_run(job->cpu->pool, panels * divide_up(job->span.count, job->slice_tokens), task, job);
}

void project_panels(const CpuPass *pass, Projection *projection, TokenSpan span, Matrix input, Matrix output,
                    size_t first_panel, size_t end_panel)
{
    const Cpu *cpu = pass->cpu;
    if (span.count == 0)
        return;
    ProjectJob job = {cpu, projection, span, input, output, first_panel, end_panel, span.count};
    size_t token_tasks = divide_up(span.count, TOKENS_PER_TASK);
    if (pass->mode.is_integer && pass->at.layer >= pass->mode.f32_layers && projection->packed.weights) {
        biases_choose(&job);
        pool_run(cpu->pool, token_tasks, projection->format.group ? quantize_groups_task : rotated_quantize_task, &job);
        matmul_run(&job, 6, projection->format.group ? matmul_grouped_task : matmul_rotated_task);
        return;
    }
    if (projection->norm.kind != NORM_NONE) {
        pool_run(cpu->pool, token_tasks, norm_task, &job);
        job.input = cpu->normed;
    }
    if (pass->mode.gathers && projection->statistics && first_panel == 0 &&
        !statistics_add(projection->statistics, span.tokens, span.count, job.input, pass->error))
        return;
    if (pass->mode.hook)
        hook_call(pass, &job);
    if (!projection_load(pass->cpu, projection, pass->error))
        return;
    matmul_run(&job, 2, matmul_f32_task); /* fewer, since each item widens its weights */
    if (pass->mode.releases_weights)
        projection_release(projection);
}

void project(const CpuPass *pass, Projection *projection, TokenSpan span, Matrix input, Matrix output)
{
    project_panels(pass, projection, span, input, output, 0, projection->panels);
}
