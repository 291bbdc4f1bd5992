/* Finds the directions in which a projection's rotated inputs vary most, by subspace iteration on a panel of them at a
 * time. The first RANK become its basis, and the next ones steer how its weights are rounded. */
#include "backend/cpu/subspace.h"

enum { SPREAD_ROUNDS = 2, BASIS_ROUNDS = 3, FEEDBACK_ROUNDS = 2, PRODUCT_ROWS = 48 };

/* The tokens that are read are few, but make about this share of an answer's squared error. */
static const float read_share = 1.0F / 3;

/* Times the samples' mean spread. */
static const double floor_factor = 0.7;

typedef struct {
    const Cpu *cpu;
    const Projection *projection;
    size_t count;      /* of samples */
    Matrix samples;    /* [count][width] */
    Matrix transposed; /* [width][count] */
    float *mixtures;   /* [count][PANEL]: of the samples, in each direction */
    float *directions; /* [width][PANEL] */
} SubspaceJob;

typedef struct {
    const Kernels *kernels;
    MatmulF32 whole;
} ProductJob;

static void product_task(void *context, size_t item, size_t thread)
{
    (void)thread;
    const ProductJob *job = context;
    MatmulF32 part = job->whole;
    size_t first = item * PRODUCT_ROWS;
    part.tokens = size_min(PRODUCT_ROWS, part.tokens - first);
    part.inputs += first * part.stride;
    part.output.data += first * PANEL;
    job->kernels->matmul_f32(&part);
}

static void panel_multiply(const Cpu *cpu, Matrix left, size_t rows, size_t depth, const float *right, float *output)
{
    ProductJob job = {&cpu->kernels,
                      {rows, depth, left.data, left.stride, right, .output = {EPILOGUE_STORE, output, PANEL}}};
    pool_run(cpu->pool, divide_up(rows, PRODUCT_ROWS), product_task, &job);
}

/* Gram-Schmidt on the first `columns` of a panel. One that is nearly all made of earlier ones becomes zero. */
static void columns_orthonormalize(float *panel, size_t rows, size_t columns)
{
    float before[PANEL] = {0};
    for (size_t i = 0; i < rows; i++)
        for (size_t j = 0; j < PANEL; j++)
            before[j] += panel[i * PANEL + j] * panel[i * PANEL + j];
    for (size_t column = 0; column < columns; column++) {
        float products[PANEL] = {0};
        for (size_t i = 0; i < rows; i++)
            for (size_t j = 0; j < PANEL; j++)
                products[j] += panel[i * PANEL + column] * panel[i * PANEL + j];
        float factor = products[column] > 1e-6F * before[column] + 1e-30F ? 1 / sqrtf(products[column]) : 0;
        for (size_t j = 0; j < PANEL; j++)
            products[j] = j > column ? products[j] * factor : 0;
        for (size_t i = 0; i < rows; i++) {
            float unit = panel[i * PANEL + column] *= factor;
            for (size_t j = 0; j < PANEL; j++)
                panel[i * PANEL + j] -= unit * products[j];
        }
    }
}

static void transpose(Matrix from, size_t rows, size_t columns, Matrix to)
{
    for (size_t first = 0; first < rows; first += STRAND)
        for (size_t j = 0; j < columns; j++)
            for (size_t i = first; i < size_min(first + STRAND, rows); i++)
                row_at(to, j)[i] = row_at(from, i)[j];
}

/* Each direction comes out as long as the samples' spread along it. The search starts from some of the samples. */
static void directions_find(const SubspaceJob *job, size_t rounds)
{
    size_t width = job->projection->width;
    transpose(job->samples, job->count, width, job->transposed);
    for (size_t i = 0; i < width; i++)
        for (size_t j = 0; j < PANEL; j++)
            job->directions[i * PANEL + j] = row_at(job->transposed, i)[j * 13 % PANEL * job->count / PANEL];
    for (size_t round = 0; round < rounds; round++) {
        panel_multiply(job->cpu, job->samples, job->count, width, job->directions, job->mixtures);
        columns_orthonormalize(job->mixtures, job->count, PANEL);
        panel_multiply(job->cpu, job->transposed, width, job->count, job->mixtures, job->directions);
    }
}

/* All samples get one length, so that a few large ones do not take every direction. */
static void sample_normalize(const SubspaceJob *job, size_t index, const float *values)
{
    const Kernels *kernels = &job->cpu->kernels;
    size_t width = job->projection->width;
    kernels->scale(row_at(job->samples, index), values, 1 / sqrtf(kernels->sum_squares(values, width) + 1e-30F), NULL,
                   width);
}

static const float *sample_centre(const Projection *projection, size_t index)
{
    return projection->packed.centres + projection->statistics->roles[index] * projection->width;
}

static void balance_task(void *context, size_t item, size_t thread)
{
    const SubspaceJob *job = context;
    const Projection *projection = job->projection;
    const float *values = row_at(projection->statistics->kept, item);
    const float *centre = sample_centre(projection, item);
    float *balanced = job->cpu->workspaces[thread].work;
    for (size_t i = 0; i < projection->width; i++)
        balanced[i] = (values[i] - centre[i]) * projection->packed.balance[i];
    sample_normalize(job, item, balanced);
}

static void rotate_task(void *context, size_t item, size_t thread)
{
    const SubspaceJob *job = context;
    const Projection *projection = job->projection;
    float *rotated = job->cpu->workspaces[thread].work;
    Rotation rotation = {projection->width, projection->block, sample_centre(projection, item),
                         projection->packed.balance};
    job->cpu->kernels.rotate(&rotation, row_at(projection->statistics->kept, item), rotated);
    sample_normalize(job, item, rotated);
}

static void deflate_task(void *context, size_t item, size_t thread)
{
    (void)thread;
    const SubspaceJob *job = context;
    float coefficients[DEFLATE_ROWS * RANK];
    job->cpu->kernels.deflate(row_at(job->samples, item * DEFLATE_ROWS), job->projection->packed.basis,
                              job->projection->width, job->samples.stride, coefficients, NULL);
}

static void basis_fit(SubspaceJob *job)
{
    size_t width = job->projection->width;
    directions_find(job, BASIS_ROUNDS);
    /* Twice, since the rewrite is only as exact as the basis is orthogonal. */
    columns_orthonormalize(job->directions, width, RANK);
    columns_orthonormalize(job->directions, width, RANK);
    transpose((Matrix){job->directions, PANEL}, width, RANK,
              (Matrix){job->projection->packed.basis, row_stride(width)});
    pool_run(job->cpu->pool, job->count / DEFLATE_ROWS, deflate_task, job);
}

static void read_samples_stress(const SubspaceJob *job)
{
    const uint8_t *roles = job->projection->statistics->roles;
    size_t read = 0;
    for (size_t i = 0; i < job->count; i++)
        read += role_is_read(roles[i]);
    float weight = read_share / (1 - read_share) * (float)(job->count - read) / (float)size_max(read, 1);
    for (size_t i = 0; weight > 1 && i < job->count; i++)
        if (role_is_read(roles[i]))
            job->cpu->kernels.scale(row_at(job->samples, i), row_at(job->samples, i), sqrtf(weight), NULL,
                                    job->projection->width);
}

static void feedback_fit(const SubspaceJob *job, ErrorFeedback *feedback)
{
    size_t width = job->projection->width;
    read_samples_stress(job);
    directions_find(job, FEEDBACK_ROUNDS);
    transpose((Matrix){job->directions, PANEL}, width, FEEDBACK_RANK, feedback->directions);
    double energy = 1e-3; /* of samples of length 1, so that what deflation left as noise steers nothing */
    for (size_t i = 0; i < job->count; i++)
        energy += job->cpu->kernels.sum_squares(row_at(job->samples, i), width);
    feedback_solve(feedback, width, floor_factor * energy / (double)width);
}

SubspaceScratch subspace_scratch_create(Arena *arena, size_t widest)
{
    return (SubspaceScratch){
        .samples = arena_array(arena, float, row_stride(widest) * KEPT_INPUTS),
        .transposed = arena_array(arena, float, row_stride(KEPT_INPUTS) * widest),
        .mixtures = arena_array(arena, float, (size_t)KEPT_INPUTS *PANEL),
        .directions = arena_array(arena, float, widest *PANEL),
        .feedback = {{arena_array(arena, float, row_stride(widest) * FEEDBACK_RANK), row_stride(widest)},
                     arena_array(arena, float, widest *FEEDBACK_RANK)}};
}

static SubspaceJob job_of(const Cpu *cpu, const Projection *projection, const SubspaceScratch *scratch)
{
    size_t count = projection->statistics->kept_count / DEFLATE_ROWS * DEFLATE_ROWS;
    return (SubspaceJob){cpu,
                         projection,
                         count,
                         {scratch->samples, row_stride(projection->width)},
                         {scratch->transposed, row_stride(count)},
                         scratch->mixtures,
                         scratch->directions};
}

/* The mixtures are orthonormal, so a channel's sum of squares loses just those of its part in the directions. */
void subspace_leftovers(const Cpu *cpu, const Projection *projection, const SubspaceScratch *scratch, double *spreads)
{
    SubspaceJob job = job_of(cpu, projection, scratch);
    if (job.count == 0)
        return;
    pool_run(cpu->pool, job.count, balance_task, &job);
    directions_find(&job, SPREAD_ROUNDS);
    for (size_t i = 0; i < projection->inputs; i++) {
        double left = cpu->kernels.sum_squares(row_at(job.transposed, i), job.count) -
                      cpu->kernels.sum_squares(job.directions + i * PANEL, RANK);
        spreads[i] = fmax(left, 0) / projection->packed.balance[i] / projection->packed.balance[i];
    }
}

void subspace_fit(const Cpu *cpu, const Projection *projection, SubspaceScratch *scratch)
{
    SubspaceJob job = job_of(cpu, projection, scratch);
    if (job.count == 0) { /* a tower has no samples where the family reads no media */
        memset(scratch->feedback.gains, 0, FEEDBACK_RANK * projection->width * sizeof(float));
        return;
    }
    pool_run(cpu->pool, job.count, rotate_task, &job);
    basis_fit(&job);
    feedback_fit(&job, &scratch->feedback);
}
