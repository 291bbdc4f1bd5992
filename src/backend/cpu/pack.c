/* Packs weights for the integer kernels.
 *
 * With one scale for a whole row, int8 is fast, but real activations have a few channels far larger than the rest, and
 * plain rounding loses the others. So each product W x is rewritten, exactly, as
 *
 *     V (y - U U'y) + (V U) (U'y) + W c,   where V = W B H and y = H' inverse(B) (x - c)
 *
 * c  centres: the mean input of tokens of the same role. Its share of the result is a bias, computed in FP32.
 * B  balances: a diagonal that evens each channel's spread between activations and weights, with random signs.
 * H  rotates: a Hadamard transform, which spreads what is left of an outlier over a block.
 * U  deflates: the RANK directions in which y varies most, and which hold about half of its energy, go in FP32.
 *
 * Only the first term is rounded (rounding.c). c, B and U come from one FP32 pass over the samples, and each layer is
 * packed as that pass leaves it. Published integers are only centred (pack_groups.c). */
#include "backend/cpu/pack.h"

#include <math.h>

#include "backend/cpu/lora_merge.h"
#include "backend/cpu/pack_groups.h"
#include "backend/cpu/pass.h"
#include "backend/cpu/rounding.h"
#include "backend/cpu/subspace.h"

/* Raise it whenever packed weights or saved prefixes would come out differently: it is part of their key. */
enum { PACKER_VERSION = 13 };

enum { COLUMNS_PER_TASK = 256, PROGRESS_STEPS = 1000 };

/* A channel that the samples barely moved may move on other text, so no spread counts as less than this share of the
 * mean. */
static const double spread_floor = 0.3;

typedef struct {
    Cpu *cpu;
    Projection *projection;
    float *column_squares; /* [width] */
    float *weight_balance; /* [width]: B */
    const float *zeros;
    SubspaceScratch subspace;
} PackJob;

/* The projections that are packed: the language model's, then the tower's and its merger's. */
static size_t layers_projections(const Cpu *cpu)
{
    return cpu->backbone->layer_count * LINEAR_ROLES;
}

static size_t projection_count(const Cpu *cpu)
{
    return layers_projections(cpu) + (cpu->vision ? layers_projections(cpu->vision) + COUNT_OF(cpu->ends.merger) : 0);
}

static Projection *projection_at(const Cpu *cpu, size_t index)
{
    if (index < layers_projections(cpu))
        return &cpu->layers[index / LINEAR_ROLES].projections[index % LINEAR_ROLES];
    index -= layers_projections(cpu);
    size_t in_layers = layers_projections(cpu->vision);
    return index < in_layers ? projection_at(cpu->vision, index) : &cpu->vision->ends.merger[index - in_layers];
}

static Precision cpu_choose_packing(Backend *backend, Precision wanted)
{
    const Cpu *cpu = (Cpu *)backend;
    for (size_t i = 0; i < layers_projections(cpu); i++)
        backend->has_published_integers |= format_choose(projection_at(cpu, i), wanted).group > 0;
    Precision chosen = PRECISION_Q8;
    for (size_t i = 0; i < projection_count(cpu); i++) {
        Projection *projection = projection_at(cpu, i);
        bool is_text = i < layers_projections(cpu);
        projection->format =
            format_choose(projection, is_text && !backend->has_published_integers ? wanted : PRECISION_Q8);
        chosen = is_text && projection->format.bits == 4 ? PRECISION_Q4 : chosen;
    }
    return chosen;
}

static size_t packed_lay_out(const Cpu *cpu, char *base)
{
    Layout layout = {base, 0};
    for (size_t i = 0; i < projection_count(cpu); i++) {
        Projection *projection = projection_at(cpu, i);
        size_t outputs = projection->panels * PANEL;
        PackedWeights packed;
        packed.centres = layout_array(&layout, float, projection->width *ROLE_COUNT);
        packed.balance = layout_array(&layout, float, projection->width);
        packed.outliers = layout_add(&layout, 1 + projection_outlier_room(projection), sizeof(uint32_t));
        packed.scales = layout_array(&layout, float, projection->format.group ? 0 : outputs);
        packed.sums = layout_array(&layout, int32_t, projection->format.group ? 0 : outputs);
        packed.basis = layout_array(&layout, float, projection->format.group ? 0 : RANK *row_stride(projection->width));
        packed.basis_products = layout_array(&layout, float, projection->format.group ? 0 : RANK *outputs);
        packed.biases = layout_array(&layout, float, outputs *ROLE_COUNT);
        packed.weights = layout_array(&layout, int8_t, projection->panels * projection_panel_bytes(projection));
        if (base)
            projection->packed = packed;
    }
    return layout.size;
}

static size_t cpu_packed_bytes(Backend *backend)
{
    return packed_lay_out((Cpu *)backend, NULL);
}

static void cpu_use_packed(Backend *backend, const char *packed)
{
    packed_lay_out((Cpu *)backend, (char *)packed);
}

static void column_squares_task(void *context, size_t item, size_t thread)
{
    (void)thread;
    const PackJob *job = context;
    const Projection *projection = job->projection;
    size_t first = item * COLUMNS_PER_TASK;
    size_t count = size_min(COLUMNS_PER_TASK, projection->inputs - first);
    float squares[COLUMNS_PER_TASK] = {0};
    float values[COLUMNS_PER_TASK] = {0};
    for (size_t part = 0; part < MAX_PARTS && projection->parts[part]; part++) {
        for (size_t row = 0; row < projection->parts[part]->shape[0]; row++) {
            weight_row_read(projection, (WeightRow){projection->parts[part], part, row}, first, count, values);
            for (size_t i = 0; i < COLUMNS_PER_TASK; i++)
                squares[i] += values[i] * values[i];
        }
    }
    memcpy(job->column_squares + first, squares, count * sizeof *squares);
}

/* Sets the centres, and leaves in `squares` what they do not account for. */
static void centres_set(Projection *projection)
{
    Statistics *statistics = projection->statistics;
    for (size_t role = 0; role < ROLE_COUNT; role++) {
        for (size_t i = 0; statistics->counts[role] > 0 && i < projection->inputs; i++) {
            double sum = statistics->sums[role * projection->width + i];
            double mean = sum / (double)statistics->counts[role];
            projection->packed.centres[role * projection->width + i] = (float)mean;
            statistics->squares[i] = fmax(statistics->squares[i] - mean * sum, 0);
        }
    }
}

/* Signs that follow no pattern, so that a pattern in the values cannot line up with a row of H. */
static float sign_of_channel(size_t channel)
{
    uint32_t hash = ((uint32_t)channel + 1) * 0x9E3779B1U;
    hash = (hash ^ hash >> 15) * 0x85EBCA77U;
    return (hash ^ hash >> 13) * 0xC2B2AE3DU >> 31 ? -1.0F : 1.0F;
}

/* The rounding error of a product goes with |W B| |inverse(B) x|, which is least for B = sqrt(|x_i| / |W_i|). */
static void balance_set(const PackJob *job)
{
    Projection *projection = job->projection;
    const double *spreads = projection->statistics->squares;
    double mean_spread = 1e-300;
    double mean_square = 1e-300;
    for (size_t i = 0; i < projection->inputs; i++) {
        mean_spread += spreads[i] / (double)projection->inputs;
        mean_square += job->column_squares[i] / (double)projection->inputs;
    }
    memset(job->weight_balance + projection->inputs, 0, (projection->width - projection->inputs) * sizeof(float));
    for (size_t i = 0; i < projection->inputs; i++) {
        double ratio = (spreads[i] / mean_spread + spread_floor) / (job->column_squares[i] / mean_square + 1e-4);
        float balance = (float)sqrt(sqrt(ratio)) * sign_of_channel(i);
        projection->packed.balance[i] = 1 / balance;
        job->weight_balance[i] = balance / (float)projection->block; /* H H' is the block size, not 1 */
    }
}

/* Fills the workspace's panel with the first term's weights, and stores the second's. */
static void panel_transform(const PackJob *job, size_t panel, const ThreadWorkspace *workspace)
{
    const Projection *projection = job->projection;
    const Kernels *kernels = &job->cpu->kernels;
    Rotation rotation = {projection->width, projection->block, job->zeros, job->weight_balance};
    Matrix rows = {workspace->work, row_stride(projection->width)};
    float *products = projection->packed.basis_products + panel * RANK * PANEL;
    for (size_t first = 0; first < PANEL; first += DEFLATE_ROWS) {
        for (size_t j = 0; j < DEFLATE_ROWS; j++) {
            weight_row_read(projection, projection_row(projection, panel * PANEL + first + j), 0, projection->width,
                            workspace->row);
            kernels->rotate(&rotation, workspace->row, row_at(rows, j));
        }
        float coefficients[DEFLATE_ROWS * RANK];
        kernels->deflate(rows.data, projection->packed.basis, projection->width, rows.stride, coefficients, NULL);
        panel_insert_rows(products, first, coefficients, RANK, RANK);
        panel_insert_rows(workspace->panel, first, rows.data, rows.stride, projection->width);
    }
}

static void panel_pack_task(void *context, size_t panel, size_t thread)
{
    const PackJob *job = context;
    const Projection *projection = job->projection;
    const ThreadWorkspace *workspace = &job->cpu->workspaces[thread];
    OutputTile biases = {EPILOGUE_STORE, projection->packed.biases + panel * PANEL * ROLE_COUNT, PANEL};
    float room[PANEL];
    projection_widen_panel(projection, panel, workspace->panel);
    job->cpu->kernels.matmul_f32(&(MatmulF32){ROLE_COUNT, projection->width, projection->packed.centres,
                                              projection->width, workspace->panel, biases,
                                              projection_biases(projection, panel, room)});
    if (!projection->format.group) {
        panel_transform(job, panel, workspace);
        panel_round(&job->cpu->kernels, projection, &job->subspace.feedback, panel, workspace->panel);
        return;
    }
    for (size_t output = panel * PANEL; output < (panel + 1) * PANEL; output++)
        if (projection_row(projection, output).matrix)
            groups_pack(job->cpu, projection, output, workspace);
}

/* Only what deflation leaves is rounded, so the balance is set again for that. */
static void transform_fit(PackJob *job)
{
    Projection *projection = job->projection;
    pool_run(job->cpu->pool, divide_up(projection->inputs, COLUMNS_PER_TASK), column_squares_task, job);
    balance_set(job);
    subspace_leftovers(job->cpu, projection, &job->subspace, projection->statistics->squares);
    balance_set(job);
    subspace_fit(job->cpu, projection, &job->subspace);
}

static bool projection_pack(PackJob *job, Error *error)
{
    Projection *projection = job->projection;
    centres_set(projection);
    if (projection->format.group)
        outliers_choose(projection);
    bool ok = projection_load(job->cpu, projection, error);
    if (ok && !projection->format.group)
        transform_fit(job);
    if (ok)
        pool_run(job->cpu->pool, projection->panels, panel_pack_task, job);
    projection_release(projection);
    statistics_free(projection->statistics);
    projection->statistics = NULL;
    return ok;
}

/* Packs the projections that the pass has left behind. The tower comes first in a pass. */
static bool finished_pack(const CpuPass *pass, PackJob *job, Error *error)
{
    Cpu *cpu = pass->cpu;
    for (size_t i = 0; !pass->vision && i < projection_count(cpu); i++) {
        bool is_text = i < layers_projections(cpu);
        job->cpu = is_text ? cpu : cpu->vision;
        job->projection = projection_at(cpu, i);
        bool is_finished = !is_text || i / LINEAR_ROLES < pass->at.layer;
        if (is_finished && job->projection->statistics && !projection_pack(job, error))
            return false;
    }
    return true;
}

/* Runs a plan with FP32 projections, and with q8's attention, whose form saved prefixes then have. With a job, it
 * gathers statistics and packs. */
static bool plan_run_exactly(Cpu *cpu, const Plan *plan, PackJob *job, Progress progress, Error *error)
{
    PassMode mode = {.attention = &cpu->kernels.fast_attention, .gathers = job != NULL, .releases_weights = true};
    Pass *pass = pass_begin_in_mode(cpu, plan, mode, NULL, error);
    if (!pass)
        return false;
    StepStatus status = STEP_MORE;
    while (status == STEP_MORE && (status = cpu_pass_step(pass)) != STEP_FAILED) {
        if (job && !finished_pack((CpuPass *)pass, job, &pass->error))
            status = STEP_FAILED;
        progress_report(progress, "pack", "weights", (uint64_t)(pass->done * PROGRESS_STEPS), PROGRESS_STEPS);
    }
    if (status == STEP_FAILED)
        *error = pass->error;
    cpu_pass_end(pass);
    return status == STEP_DONE;
}

static bool cpu_pack(Backend *backend, const Plan *samples, const Plan *pinned_prefix, char *packed, Progress progress,
                     Error *error)
{
    Cpu *cpu = (Cpu *)backend;
    Arena arena = {0};
    for (size_t i = 0; i < projection_count(cpu); i++) {
        Projection *projection = projection_at(cpu, i);
        projection->statistics = statistics_create(&arena, projection->width, !projection->format.group);
    }
    size_t widest = size_max(cpu->widest, cpu->vision ? cpu->vision->widest : 0);
    PackJob job = {.column_squares = arena_array(&arena, float, widest),
                   .weight_balance = arena_array(&arena, float, widest),
                   .zeros = arena_array(&arena, float, widest),
                   .subspace = subspace_scratch_create(&arena, widest)};
    packed_lay_out(cpu, packed);
    bool ok = (!arena.failed || fail_memory(error)) &&
              (!pinned_prefix || plan_run_exactly(cpu, pinned_prefix, NULL, (Progress){0}, error)) &&
              plan_run_exactly(cpu, samples, &job, progress, error);
    for (size_t i = 0; i < projection_count(cpu); i++) {
        statistics_free(projection_at(cpu, i)->statistics);
        projection_at(cpu, i)->statistics = NULL;
    }
    arena_free(&arena);
    return ok;
}

const Packer cpu_packer = {.choose = cpu_choose_packing,
                           .version = PACKER_VERSION,
                           .state_bytes = cpu_state_bytes,
                           .packed_bytes = cpu_packed_bytes,
                           .pack = cpu_pack,
                           .use_packed = cpu_use_packed,
                           .pass_begin_hooked = cpu_pass_begin_hooked};
