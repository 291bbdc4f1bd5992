/* The constants of ONNX's products and gathers, as tensors. */
#include <math.h>

#include "family/decision2/onnx_tensors.h"
#include "format/format.h"

enum { SCALES_INPUT = 2, ZEROS_INPUT = 3, MAX_BLOCK = 1 << 16, MAX_ROWS = 1 << 24, MAX_COLUMNS = 1 << 16 };

static bool size_check(const Tensor *tensor, uint64_t bytes, Error *error)
{
    return (tensor->bytes == bytes && bytes > 0) ||
           fail(error, DECISOR_ERROR_MODEL, "%s: tensor %s holds %zu bytes, which does not fit its shape and use",
                tensor->file_name, tensor->name, tensor->bytes);
}

static bool is_whole_floats(const Tensor *tensor)
{
    return tensor->type <= ELEMENT_F16 && tensor->bytes == tensor->elements * element_bytes(tensor->type);
}

static bool floats_check(const Tensor *tensor, uint64_t count, Error *error)
{
    if (tensor->type > ELEMENT_F16)
        return fail(error, DECISOR_ERROR_MODEL, "%s: tensor %s must hold floats", tensor->file_name, tensor->name);
    return size_check(tensor, is_whole_floats(tensor) ? count * element_bytes(tensor->type) : 0, error);
}

static bool refuse(const OnnxWeight *weight, const char *fault, Error *error)
{
    return fail(error, DECISOR_ERROR_MODEL, "%s: %s: %s", weight->constant->tensor.file_name, weight->name, fault);
}

static bool blocks_read(const OnnxWeight *weight, Quantization *quantization, Error *error)
{
    uint64_t bits = onnx_integer(weight->node, "bits", 4);
    uint64_t block = onnx_integer(weight->node, "block_size", 128);
    if (bits != 4 && bits != 8)
        return fail(error, DECISOR_ERROR_MODEL, "%s: %u-bit ONNX weights are not supported; they must have 4 or 8 bits",
                    weight->name, (unsigned)bits);
    if (block == 0 || block % 8 != 0 || block > MAX_BLOCK)
        return refuse(weight, "block_size must be a multiple of 8, from 8 to 65,536", error);
    if (weight->rows == 0 || weight->rows > MAX_ROWS || weight->columns > MAX_COLUMNS)
        return refuse(weight, "its shape is out of range", error);
    *quantization = (Quantization){.format = bits == 4 ? "ONNX 4-bit" : "ONNX 8-bit",
                                   .bits = (size_t)bits,
                                   .group = (size_t)block,
                                   .zero_rows = 1,
                                   .zero = 1 << (bits - 1)};
    return true;
}

/* MatMulNBits pads each row to whole blocks, and GatherBlockQuantized does not. Zero points in bytes are padded to
 * whole bytes in each row, and those of a 4-bit type only at the end. */
static bool quantized_make(const OnnxGraph *graph, const OnnxWeight *weight, Tensor *matrix, Arena *arena, Error *error)
{
    const OnnxNode *node = weight->node;
    const OnnxConstant *levels = weight->constant;
    const OnnxConstant *scales = onnx_constant(graph, node, SCALES_INPUT);
    const OnnxConstant *zeros = onnx_constant(graph, node, ZEROS_INPUT);
    bool gathers = onnx_is(node, "GatherBlockQuantized");
    bool is_in_bytes = levels->data_type == ONNX_U8;
    Quantization quantization;
    if (!blocks_read(weight, &quantization, error))
        return false;
    if (onnx_input(node, ZEROS_INPUT + 1).length || onnx_input(node, ZEROS_INPUT + 2).length)
        return refuse(weight, "g_idx and bias inputs are not supported", error);
    if (onnx_integer(node, "weight_prepacked", 0) != 0)
        return refuse(weight, "weight_prepacked, a layout for GPUs, is not supported", error);
    if (gathers && (onnx_integer(node, "gather_axis", 0) != 0 || onnx_integer(node, "quantize_axis", 1) != 1 ||
                    weight->columns % 2 != 0))
        return refuse(weight, "gather_axis must be 0 and quantize_axis 1, over an even width", error);
    if (!is_in_bytes &&
        !(gathers && quantization.bits == 4 && (levels->data_type == ONNX_UINT4 || levels->data_type == ONNX_INT4)))
        return refuse(weight, "this type of levels is not supported", error);
    if (!scales || (onnx_input(node, ZEROS_INPUT).length && (!zeros || zeros->data_type != levels->data_type)))
        return refuse(weight, "scales must be constants, and so must zero points, of the levels' type", error);

    size_t groups = divide_up(weight->columns, quantization.group);
    uint64_t rows = weight->rows;
    quantization.kind = levels->data_type == ONNX_INT4 ? LEVELS_SIGNED : LEVELS_UNSIGNED;
    quantization.scales = &scales->tensor;
    quantization.zero = is_in_bytes ? quantization.zero : 0;
    if (zeros && !(quantization.zeros = tensor_bytes(&zeros->tensor, arena, error)))
        return false;
    quantization.zero_stride = is_in_bytes ? round_up(groups, 8 / quantization.bits) : groups;
    Text stem;
    name_ends_with(weight->name, ".weight", &stem);
    return size_check(&levels->tensor,
                      rows * (gathers ? weight->columns : groups * quantization.group) * quantization.bits / 8,
                      error) &&
           floats_check(quantization.scales, rows * groups, error) &&
           (!zeros ||
            size_check(&zeros->tensor, (rows * quantization.zero_stride * quantization.bits + 7) / 8, error)) &&
           matrix_assemble(matrix, stem, &levels->tensor, weight->rows, weight->columns, quantization, arena, error);
}

/* From [inputs][outputs], as a plain product has it. */
static bool matrix_transpose(Tensor *matrix, Arena *arena, Error *error)
{
    size_t rows = matrix->shape[1];
    size_t columns = matrix->shape[0];
    size_t width = element_bytes(matrix->type);
    char *transposed = arena_array(arena, char, matrix->bytes);
    if (!transposed)
        return fail_memory(error);
    if (!tensor_load(matrix, error))
        return false;
    for (size_t column = 0; column < columns; column++)
        for (size_t row = 0; row < rows; row++)
            memcpy(transposed + (row * columns + column) * width, matrix->data + (column * rows + row) * width, width);
    tensor_release(matrix);
    matrix->shape[0] = rows;
    matrix->shape[1] = columns;
    matrix->data = transposed;
    matrix->file = NULL;
    return true;
}

static bool tensor_make(const OnnxGraph *graph, const OnnxWeight *weight, Tensor *tensor, Arena *arena, Error *error)
{
    const OnnxNode *node = weight->node;
    if (node && (onnx_is(node, "MatMulNBits") || onnx_is(node, "GatherBlockQuantized")))
        return quantized_make(graph, weight, tensor, arena, error);
    *tensor = weight->constant->tensor;
    if (!floats_check(tensor, tensor->elements, error))
        return false;
    tensor->name = weight->name;
    if (!node || onnx_is(node, "Gather"))
        return true;
    if (tensor->rank != 2 || onnx_float(node, "alpha", 1) != 1 || onnx_float(node, "beta", 1) != 1 ||
        onnx_integer(node, "transA", 0) != 0)
        return refuse(weight, "only a plain product with a matrix is supported", error);
    return onnx_integer(node, "transB", 0) != 0 || matrix_transpose(tensor, arena, error);
}

static bool set_make(const OnnxModel *model, bool is_head, TensorSet *set, Arena *arena, Error *error)
{
    Tensor *tensors = arena_array(arena, Tensor, model->weight_count);
    if (!tensors)
        return fail_memory(error);
    size_t count = 0;
    for (const OnnxWeight *weight = model->weights; weight < model->weights + model->weight_count; weight++)
        if (weight->is_in_head == is_head && !tensor_make(&model->graph, weight, &tensors[count++], arena, error))
            return false;
    return tensor_set_make(tensors, count, set, error);
}

bool onnx_tensors_make(const OnnxModel *model, TensorSet *backbone, TensorSet *head, Arena *arena, Error *error)
{
    return set_make(model, false, backbone, arena, error) && set_make(model, true, head, arena, error);
}

static float value_at(const Tensor *tensor, size_t index)
{
    float value = 0;
    tensor_widen(tensor, index, 1, &value);
    return value;
}

/* An RMS norm adds it to a mean. Zero when there is none. */
static float epsilon_find(const OnnxGraph *graph)
{
    for (const OnnxNode *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        size_t count = 0;
        const OnnxUse *use =
            onnx_is(node, "ReduceMean") && node->output_count ? onnx_uses(graph, node->outputs[0], &count) : NULL;
        const OnnxConstant *added = count && onnx_is(use->node, "Add") ? onnx_constant(graph, use->node, 1) : NULL;
        if (added && added->tensor.elements == 1 && is_whole_floats(&added->tensor))
            return value_at(&added->tensor, 0);
    }
    return 0;
}

/* RoPE's frequencies are the powers 0, -1/pairs, -2/pairs, ... of its base. Zero when the tensor is anything else. */
static double base_of(const Tensor *tensor, size_t pairs)
{
    if (pairs < 2 || tensor->elements != pairs || tensor->type != ELEMENT_F32 || !is_whole_floats(tensor) ||
        !tensor->data)
        return 0;
    double base = pow(value_at(tensor, pairs - 1), (double)pairs / (1 - (double)pairs));
    bool fits = base > 2 && base < 1e30;
    for (size_t i = 0; fits && i < pairs; i++)
        fits = fabs(value_at(tensor, i) * pow(base, (double)i / (double)pairs) - 1) < 1e-5;
    return fits ? base : 0;
}

void onnx_constants_apply(const OnnxGraph *graph, Backbone *backbone)
{
    float epsilon = epsilon_find(graph);
    if (epsilon > 0 && epsilon < 1)
        backbone->norm_epsilon = epsilon;
    for (size_t i = 0; i < graph->constant_count; i++) {
        double base = base_of(&graph->constants[i].tensor, backbone->rope.dims / 2);
        /* Where the configured base agrees, it is the more exact. */
        if (base > 0 && fabs(base / backbone->rope.theta - 1) > 1e-6)
            backbone->rope.theta = (float)base;
    }
}
