/* Preloaded, this makes ggml's CPU device stand in for the back end that SIMULATED_GPU names: CUDA (of Ampere or
 * later), MTL or Vulkan. It takes what that back end of the pinned ggml takes, aborts where its kernels would, and
 * rounds F32 matrices as it does. An operation that has no rule here is refused. GPU_LOG gets a line for each copy and
 * graph. */
#include <stdio.h>

#include "preload.h"

typedef const struct ggml_tensor *Op;

static bool gpu_is(const char *name)
{
    return setting_is("SIMULATED_GPU", name);
}

static bool is_among(int64_t value, const int64_t *values, size_t count)
{
    while (count > 0 && values[count - 1] != value)
        count--;
    return count > 0;
}

#define IS_AMONG(value, ...) \
    is_among(value, (const int64_t[]){__VA_ARGS__}, sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

static bool is_view(Op op)
{
    return IS_AMONG(op->op, GGML_OP_NONE, GGML_OP_VIEW, GGML_OP_RESHAPE, GGML_OP_PERMUTE, GGML_OP_TRANSPOSE);
}

static bool has_float_rows(Op tensor)
{
    return !tensor || (tensor->type == GGML_TYPE_F32 && ggml_is_contiguous_rows(tensor));
}

/* ggml keeps a product's precisions among its parameters: that of the sums first, that of the input fourth. */
static int32_t sum_precision(Op op)
{
    return op->op_params[op->op == GGML_OP_MUL_MAT ? 0 : 3];
}

static bool takes_product(Op op)
{
    enum ggml_type type = op->src[0]->type;
    bool has_type =
        IS_AMONG(type, GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_Q4_0, GGML_TYPE_Q4_1, GGML_TYPE_Q8_0) ||
        (type == GGML_TYPE_NVFP4 && !gpu_is("MTL"));
    return has_type && !IS_AMONG(op->op_params[3], GGML_PREC_F32, GGML_PREC_BF16) &&
           op->src[0]->nb[0] == ggml_type_size(type) && has_float_rows(op->src[1]);
}

static bool takes_attention(Op op)
{
    int64_t width = op->src[0]->ne[0];
    bool has_width = gpu_is("CUDA")  ? IS_AMONG(width, 40, 64, 72, 80, 96, 112, 128, 256)
                     : gpu_is("MTL") ? IS_AMONG(width, 32, 40, 48, 64, 72, 80, 96, 112, 128, 192, 256)
                                     : width % 8 == 0;
    return has_width && has_float_rows(op->src[0]) && op->src[1]->type == GGML_TYPE_F16 &&
           op->src[2]->type == GGML_TYPE_F16 && (!op->src[3] || op->src[3]->type == GGML_TYPE_F16);
}

static bool takes_delta_net(Op op)
{
    int64_t side = op->src[2]->ne[0];
    if (gpu_is("CUDA"))
        return ggml_are_same_stride(op->src[0], op->src[1]);
    return gpu_is("MTL") ? side % 32 == 0 : IS_AMONG(side, 16, 32, 64, 128);
}

static bool takes_copy(enum ggml_type from, enum ggml_type to)
{
    return IS_AMONG(from, GGML_TYPE_F32, GGML_TYPE_F16) && IS_AMONG(to, GGML_TYPE_F32, GGML_TYPE_F16);
}

/* Where the three differ on an operation that all of our graphs need, the strictest rule stands for them all. */
static bool takes(Op op)
{
    Op first = op->src[0];
    switch (op->op) {
    case GGML_OP_MUL_MAT:
        return takes_product(op);
    case GGML_OP_FLASH_ATTN_EXT:
        return takes_attention(op);
    case GGML_OP_GATED_DELTA_NET:
        return takes_delta_net(op);
    case GGML_OP_SSM_CONV:
        return first->type == GGML_TYPE_F32 && (!gpu_is("CUDA") || first->ne[1] % 128 == 0);
    case GGML_OP_UNARY:
        return has_float_rows(first) &&
               IS_AMONG(ggml_get_unary_op(op), GGML_UNARY_OP_ABS, GGML_UNARY_OP_RELU, GGML_UNARY_OP_SIGMOID,
                        GGML_UNARY_OP_SILU, GGML_UNARY_OP_SOFTPLUS, GGML_UNARY_OP_GELU, GGML_UNARY_OP_GELU_ERF);
    case GGML_OP_GLU:
        return ggml_get_glu_op(op) == GGML_GLU_OP_SWIGLU && first->type == GGML_TYPE_F32 && ggml_is_contiguous_1(first);
    case GGML_OP_ROPE:
        return has_float_rows(first) && ggml_is_contiguous_2(first);
    case GGML_OP_SOFT_MAX:
        return first->type == GGML_TYPE_F32 && ggml_is_contiguous(first);
    case GGML_OP_GET_ROWS:
    case GGML_OP_CPY:
    case GGML_OP_CONT:
        return takes_copy(first->type, op->type);
    case GGML_OP_SET_ROWS:
        return takes_copy(first->type, op->type) && (first->type == GGML_TYPE_F32 || op->type == GGML_TYPE_F16);
    case GGML_OP_ADD:
    case GGML_OP_SUB:
    case GGML_OP_MUL:
    case GGML_OP_SQR:
    case GGML_OP_SCALE:
    case GGML_OP_NORM:
    case GGML_OP_RMS_NORM:
    case GGML_OP_REPEAT:
    case GGML_OP_PAD:
    case GGML_OP_CONCAT:
        return has_float_rows(first) && has_float_rows(op->src[1]);
    default:
        return is_view(op);
    }
}

/* Vulkan binds a tensor as a range of a buffer: of 128 MiB at most and on a multiple of 256 bytes, on the least device.
 */
static bool vulkan_binds(Op op)
{
    for (size_t i = 0; i < GGML_MAX_SRC; i++)
        if (op->src[i] && ggml_nbytes(op->src[i]) > 128 << 20)
            return false;
    return ggml_nbytes(op) <= 128 << 20;
}

static bool starts_aligned(Op op)
{
    for (size_t i = 0; i < GGML_MAX_SRC; i++)
        if (op->src[i] && op->src[i]->view_offs % 256 != 0)
            return false;
    return true;
}

/* What the back end says that it takes, and then cannot do, or does badly. */
static const char *fault_of(Op op)
{
    bool sums = op->op == GGML_OP_MUL_MAT || op->op == GGML_OP_FLASH_ATTN_EXT;
    if (sums && !IS_AMONG(sum_precision(op), GGML_PREC_F32, GGML_PREC_BF16))
        return "sums in F16";
    if (gpu_is("CUDA") && op->op == GGML_OP_MUL_MAT && op->src[0]->type == GGML_TYPE_BF16 &&
        sum_precision(op) == GGML_PREC_F32)
        return "widens BF16 weights on every pass";
    if (gpu_is("CUDA") && op->op == GGML_OP_MUL_MAT && op->src[0]->type == GGML_TYPE_F16 &&
        sum_precision(op) == GGML_PREC_BF16)
        return "rounds F16 weights to BF16 on every pass";
    if (gpu_is("CUDA") && op->op == GGML_OP_GATED_DELTA_NET && !IS_AMONG(op->src[2]->ne[0], 16, 32, 64, 128))
        return "has no kernel of this size";
    if (op->op == GGML_OP_GLU && op->src[1] && !ggml_is_contiguous_1(op->src[1]))
        return "needs evenly spaced rows";
    if (op->op == GGML_OP_SSM_CONV && !ggml_is_contiguous(op->src[0]))
        return "needs a contiguous series";
    if (op->op == GGML_OP_GET_ROWS && !ggml_is_contiguous_rows(op->src[0]))
        return "needs contiguous rows";
    if (gpu_is("Vulkan") && !starts_aligned(op) &&
        (sums ||
         IS_AMONG(op->op, GGML_OP_GATED_DELTA_NET, GGML_OP_SSM_CONV, GGML_OP_GLU, GGML_OP_SOFT_MAX, GGML_OP_ROPE)))
        return "reads a misaligned view";
    return NULL;
}

static bool chain_starts(struct ggml_cgraph *graph, int first, const enum ggml_op *ops, int count)
{
    for (int i = 0; i < count; i++) {
        Op op = first + i < ggml_graph_n_nodes(graph) ? ggml_graph_node(graph, first + i) : NULL;
        if (!op || op->op != ops[i])
            return false;
        Op before = i > 0 ? ggml_graph_node(graph, first + i - 1) : NULL;
        if (before && op->src[0] != before && op->src[1] != before)
            return false;
    }
    return true;
}

/* How many nodes from `first` on CUDA runs as one kernel. */
static int fused_count(struct ggml_cgraph *graph, int first)
{
    static const struct {
        int count;
        enum ggml_op ops[5];
    } chains[] = {{5, {GGML_OP_RMS_NORM, GGML_OP_MUL, GGML_OP_ROPE, GGML_OP_VIEW, GGML_OP_SET_ROWS}},
                  {3, {GGML_OP_RMS_NORM, GGML_OP_MUL, GGML_OP_ROPE}},
                  {3, {GGML_OP_ROPE, GGML_OP_VIEW, GGML_OP_SET_ROWS}},
                  {3, {GGML_OP_NORM, GGML_OP_MUL, GGML_OP_ADD}},
                  {2, {GGML_OP_RMS_NORM, GGML_OP_MUL}},
                  {2, {GGML_OP_RMS_NORM, GGML_OP_SCALE}},
                  {2, {GGML_OP_SSM_CONV, GGML_OP_UNARY}},
                  {2, {GGML_OP_UNARY, GGML_OP_MUL}}};
    for (size_t i = 0; i < sizeof chains / sizeof *chains; i++) {
        if (!chain_starts(graph, first, chains[i].ops, chains[i].count))
            continue;
        Op last = ggml_graph_node(graph, first + chains[i].count - 1);
        bool turns_after_norm = chains[i].ops[0] == GGML_OP_RMS_NORM && chains[i].count > 2;
        if (turns_after_norm && ggml_graph_node(graph, first + 2)->op_params[2] != GGML_ROPE_TYPE_NEOX)
            continue;
        if (chains[i].ops[0] != GGML_OP_UNARY || ggml_are_same_shape(last->src[0], last->src[1]))
            return chains[i].count;
    }
    return 1;
}

/* A product that is not of two F32 matrices takes a launch more, to convert one of them. */
static int launch_count(struct ggml_cgraph *graph)
{
    int launches = 0;
    for (int i = 0; i < ggml_graph_n_nodes(graph); i += fused_count(graph, i)) {
        Op op = ggml_graph_node(graph, i);
        launches += is_view(op) ? 0 : op->op == GGML_OP_MUL_MAT && op->src[0]->type != GGML_TYPE_F32 ? 2 : 1;
    }
    return launches;
}

/* Ten bits of each fraction are left; and but for CUDA's TF32, F16's range. */
static void matrix_round(Op matrix)
{
    float *values = matrix->data;
    for (int64_t i = 0; i < ggml_nelements(matrix); i++) {
        uint32_t bits = 0;
        memcpy(&bits, &values[i], sizeof bits);
        bits = (bits + 0x1000U) & ~0x1FFFU;
        if (gpu_is("CUDA"))
            memcpy(&values[i], &bits, sizeof bits);
        else
            values[i] = ggml_fp16_to_fp32(ggml_fp32_to_fp16(values[i]));
    }
}

static void log_add(const char *event, size_t figure)
{
    const char *path = getenv("GPU_LOG");
    FILE *log = path ? fopen(path, "a") : NULL;
    if (log) {
        (void)fprintf(log, "%s %zu\n", event, figure);
        (void)fclose(log);
    }
}

const char *ggml_backend_reg_name(ggml_backend_reg_t reg)
{
    (void)reg;
    return getenv("SIMULATED_GPU");
}

enum ggml_backend_dev_type ggml_backend_dev_type(ggml_backend_dev_t device)
{
    (void)device;
    return GGML_BACKEND_DEVICE_TYPE_GPU;
}

bool ggml_backend_dev_supports_op(ggml_backend_dev_t device, const struct ggml_tensor *op)
{
    (void)device;
    return takes(op) && (!gpu_is("Vulkan") || is_view(op) || vulkan_binds(op));
}

enum ggml_status ggml_backend_graph_compute(ggml_backend_t backend, struct ggml_cgraph *cgraph)
{
    ORIGINAL(ggml_backend_graph_compute);
    for (int i = 0; i < ggml_graph_n_nodes(cgraph); i++) {
        Op op = ggml_graph_node(cgraph, i);
        const char *fault = ggml_backend_dev_supports_op(NULL, op) ? fault_of(op) : "is not supported";
        if (fault)
            GGML_ABORT("%s %s", ggml_op_desc(op), fault);
        if (op->op == GGML_OP_MUL_MAT && op->src[0]->type == GGML_TYPE_F32 && op->src[0]->op == GGML_OP_NONE)
            matrix_round(op->src[0]);
    }
    log_add("launches", (size_t)launch_count(cgraph));
    return original(backend, cgraph);
}

struct ggml_cgraph *ggml_new_graph_custom(struct ggml_context *ctx, size_t size, bool grads)
{
    ORIGINAL(ggml_new_graph_custom);
    log_add("new-graph", size);
    return original(ctx, size, grads);
}

void ggml_backend_tensor_set(struct ggml_tensor *tensor, const void *data, size_t offset, size_t size)
{
    ORIGINAL(ggml_backend_tensor_set);
    log_add("upload", size);
    original(tensor, data, offset, size);
}

void ggml_backend_tensor_get(const struct ggml_tensor *tensor, void *data, size_t offset, size_t size)
{
    ORIGINAL(ggml_backend_tensor_get);
    log_add("download", size);
    original(tensor, data, offset, size);
}
