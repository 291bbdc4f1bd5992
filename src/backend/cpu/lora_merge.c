/* Merges LoRA adapters into FP32 copies of their matrices, for one projection at a time: the whole model would take
 * four bytes a weight, and rounding the sum back to BF16 would change answers. */
#include "backend/cpu/lora_merge.h"

typedef struct {
    const Cpu *cpu;
    const Tensor *matrix;
    size_t rank;
    Matrix merged;
    float *up; /* [outputs][rank] */
} MergeJob;

static size_t rank_of(const Tensor *matrix)
{
    return matrix && matrix->adapter ? matrix->adapter->down->shape[0] : 0;
}

size_t projection_rank(const Projection *projection)
{
    size_t rank = 0;
    for (size_t part = 0; part < MAX_PARTS; part++)
        rank = size_max(rank, rank_of(projection->parts[part]));
    return rank;
}

size_t merge_floats(const Projection *projection)
{
    size_t floats = 0;
    for (size_t part = 0; part < MAX_PARTS; part++) {
        const Tensor *matrix = projection->parts[part];
        floats += rank_of(matrix) ? matrix->shape[0] * (row_stride(projection->inputs) + rank_of(matrix)) : 0;
    }
    return floats;
}

static void row_task(void *context, size_t row, size_t thread)
{
    (void)thread;
    const MergeJob *job = context;
    size_t inputs = job->matrix->shape[1];
    tensor_widen(job->matrix, row * inputs, inputs, row_at(job->merged, row));
    tensor_widen(job->matrix->adapter->up, row * job->rank, job->rank, job->up + row * job->rank);
}

/* To the product kernel, the matrix's rows are tokens, and PANEL of its columns are outputs. */
static void columns_task(void *context, size_t item, size_t thread)
{
    const MergeJob *job = context;
    const Adapter *adapter = job->matrix->adapter;
    size_t inputs = job->matrix->shape[1];
    size_t first = item * PANEL;
    float *down = job->cpu->workspaces[thread].panel;
    memset(down, 0, job->rank * PANEL * sizeof *down);
    for (size_t r = 0; r < job->rank; r++)
        tensor_widen(adapter->down, r * inputs + first, size_min(PANEL, inputs - first), down + r * PANEL);
    job->cpu->kernels.scale(down, down, adapter->scale, NULL, job->rank * PANEL);
    job->cpu->kernels.matmul_f32(&(MatmulF32){.tokens = job->matrix->shape[0],
                                              .width = job->rank,
                                              .inputs = job->up,
                                              .stride = job->rank,
                                              .weights = down,
                                              .output = {EPILOGUE_ADD, job->merged.data + first, job->merged.stride}});
}

static void projection_merge(Cpu *cpu, Projection *projection)
{
    if (projection_rank(projection) == 0 || cpu->merged_projection == projection)
        return;
    cpu->merged_projection = projection;
    float *room = cpu->merging;
    for (size_t part = 0; part < MAX_PARTS; part++) {
        const Tensor *matrix = projection->parts[part];
        if (rank_of(matrix) == 0)
            continue;
        Matrix merged = projection->merged[part] = (Matrix){room, row_stride(projection->inputs)};
        MergeJob job = {cpu, matrix, rank_of(matrix), merged, row_at(merged, matrix->shape[0])};
        room = job.up + matrix->shape[0] * job.rank;
        pool_run(cpu->pool, matrix->shape[0], row_task, &job);
        pool_run(cpu->pool, divide_up(projection->inputs, PANEL), columns_task, &job);
    }
}

bool projection_load(Cpu *cpu, Projection *projection, Error *error)
{
    for (size_t part = 0; part < MAX_PARTS; part++)
        if (!tensor_load(projection->parts[part], error))
            return false;
    projection_merge(cpu, projection);
    return true;
}
