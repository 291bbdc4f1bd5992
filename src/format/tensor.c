#include "format/tensor.h"

#include <math.h>
#include <stdlib.h>

#include "format/quantization.h"

static int name_order(const void *name, const void *tensor)
{
    return strcmp(name, ((const Tensor *)tensor)->name);
}

static int tensor_order(const void *left, const void *right)
{
    return name_order(((const Tensor *)left)->name, right);
}

bool tensor_set_make(Tensor *tensors, size_t count, TensorSet *set, Error *error)
{
    qsort(tensors, count, sizeof *tensors, tensor_order);
    for (size_t i = 1; i < count; i++)
        if (tensor_order(&tensors[i - 1], &tensors[i]) == 0)
            return fail(error, DECISOR_ERROR_MODEL, "tensor %s is in the weights twice", tensors[i].name);
    *set = (TensorSet){tensors, count};
    return true;
}

const Tensor *tensor_find(const TensorSet *set, const char *name)
{
    return set->count ? bsearch(name, set->tensors, set->count, sizeof(Tensor), name_order) : NULL;
}

uint64_t tensor_set_elements(const TensorSet *set)
{
    uint64_t count = 0;
    for (size_t i = 0; i < set->count; i++)
        count += set->tensors[i].elements;
    return count;
}

static void shape_write(Buffer *text, const size_t *shape, size_t rank)
{
    buffer_append_string(text, "[");
    for (size_t axis = 0; axis < rank; axis++)
        buffer_printf(text, "%s%zu", axis ? ", " : "", shape[axis]);
    buffer_append_string(text, "]");
}

const Tensor *tensor_require(const TensorSet *set, const char *name, const size_t shape[TENSOR_MAX_RANK], Error *error)
{
    const Tensor *tensor = tensor_find(set, name);
    size_t rank = 0;
    while (rank < TENSOR_MAX_RANK && shape[rank] > 0)
        rank++;
    if (!tensor) {
        error_set(error, DECISOR_ERROR_MODEL, "tensor %s is missing from the weights", name);
    } else if (tensor->type > ELEMENT_F16 && !tensor->quantization) {
        error_set(error, DECISOR_ERROR_MODEL, "%s: tensor %s has type %s; only F32, BF16 and F16 are supported",
                  tensor->file_name, name, tensor->type_name);
    } else if (tensor->rank != rank || memcmp(tensor->shape, shape, rank * sizeof *shape) != 0) {
        Buffer shapes = {0};
        shape_write(&shapes, tensor->shape, tensor->rank);
        buffer_append_string(&shapes, ", but the configuration calls for ");
        shape_write(&shapes, shape, rank);
        error_set(error, DECISOR_ERROR_MODEL, "%s: tensor %s has shape %s", tensor->file_name, name,
                  buffer_text(&shapes).data);
        buffer_free(&shapes);
    } else {
        return tensor;
    }
    return NULL;
}

static float float_of_bits(uint32_t bits)
{
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static float float_of_half(uint32_t half)
{
    uint32_t sign = (half & 0x8000) << 16;
    uint32_t magnitude = half & 0x7FFF;
    if (magnitude < 0x0400)
        return (float)magnitude * (sign ? -0x1p-24F : 0x1p-24F);
    uint32_t exponent_shift = magnitude >= 0x7C00 ? 255 - 31 : 127 - 15;
    return float_of_bits(sign | ((magnitude << 13) + (exponent_shift << 23)));
}

static float float_of_e4m3(uint32_t byte)
{
    return (byte & 0x7F) == 0x7F ? NAN : float_of_half((byte & 0x80) << 8 | (byte & 0x7F) << 7) * 256;
}

static uint32_t short_at(const char *bytes, size_t index)
{
    uint16_t value = 0;
    memcpy(&value, bytes + index * sizeof value, sizeof value);
    return value;
}

void elements_widen(ElementType type, const char *restrict bytes, size_t count, float *restrict values)
{
    if (type == ELEMENT_F32) {
        memcpy(values, bytes, count * sizeof *values);
    } else if (type == ELEMENT_BF16) {
        for (size_t i = 0; i < count; i++)
            values[i] = float_of_bits(short_at(bytes, i) << 16);
    } else if (type == ELEMENT_E4M3) {
        for (size_t i = 0; i < count; i++)
            values[i] = float_of_e4m3((uint8_t)bytes[i]);
    } else {
        for (size_t i = 0; i < count; i++)
            values[i] = float_of_half(short_at(bytes, i));
    }
}

size_t element_bytes(ElementType type)
{
    static const size_t sizes[] = {[ELEMENT_F32] = 4, [ELEMENT_BF16] = 2, [ELEMENT_F16] = 2, [ELEMENT_E4M3] = 1};
    return type < ELEMENT_OTHER ? sizes[type] : 0;
}

void tensor_widen(const Tensor *tensor, size_t first, size_t count, float *values)
{
    if (!tensor->quantization) {
        /* Rows are read in order, and the CPU does not look past the end of a page by itself. */
        enum { AHEAD = 8192, LINE = 64 };
        size_t bytes = element_bytes(tensor->type);
        for (size_t at = first * bytes + AHEAD; at < size_min((first + count) * bytes + AHEAD, tensor->bytes);
             at += LINE)
            __builtin_prefetch(tensor->data + at, 0, 2);
        elements_widen(tensor->type, tensor->data + first * bytes, count, values);
        return;
    }
    size_t width = tensor->shape[1];
    for (size_t end = first + count, part = 0; first < end; first += part, values += part) {
        part = size_min(end - first, width - first % width);
        quantization_widen(tensor, first / width, first % width, part, values);
    }
}

static bool is_read_on_demand(const Tensor *tensor)
{
    return tensor->file && !tensor->file->data;
}

static bool bytes_read(const Tensor *tensor, char *bytes, Error *error)
{
    if (!bytes)
        return fail(error, DECISOR_ERROR_MEMORY, "too little memory to read tensor %s", tensor->name);
    return file_read_at(tensor->file, tensor->offset, bytes, tensor->bytes, error) ||
           fail_within(error, "%s", tensor->file_name);
}

const char *tensor_bytes(const Tensor *tensor, Arena *arena, Error *error)
{
    if (!is_read_on_demand(tensor))
        return tensor->data ? tensor->data : "";
    char *bytes = arena_array(arena, char, tensor->bytes);
    return bytes_read(tensor, bytes, error) ? bytes : NULL;
}

/* Whether its bytes are at hand is no part of a tensor's value, so this and tensor_release() take it as constant. */
bool tensor_load(const Tensor *tensor, Error *error)
{
    if (!tensor)
        return true;
    if (is_read_on_demand(tensor) && !tensor->data) {
        char *bytes = malloc(tensor->bytes);
        if (!bytes_read(tensor, bytes, error)) {
            free(bytes);
            return false;
        }
        ((Tensor *)tensor)->data = bytes;
    }
    return (!tensor->quantization ||
            (tensor_load(tensor->quantization->scales, error) && tensor_load(tensor->quantization->offsets, error))) &&
           (!tensor->adapter || (tensor_load(tensor->adapter->down, error) && tensor_load(tensor->adapter->up, error)));
}

void tensor_release(const Tensor *tensor)
{
    if (!tensor)
        return;
    if (is_read_on_demand(tensor)) {
        free((void *)tensor->data);
        ((Tensor *)tensor)->data = NULL;
    } else if (tensor->file) {
        file_release(tensor->file, tensor->data, tensor->bytes);
    }
    if (tensor->quantization) {
        tensor_release(tensor->quantization->scales);
        tensor_release(tensor->quantization->offsets);
    }
    if (tensor->adapter) {
        tensor_release(tensor->adapter->down);
        tensor_release(tensor->adapter->up);
    }
}

static bool blocks_read(const Tensor *tensor, size_t first, size_t count, float *values, Error *error)
{
    const BlockType *type = tensor->quantization->blocks;
    char chunk[16384];
    size_t width = tensor->shape[1];
    for (size_t end = first + count, part = 0; first < end; first += part, values += part) {
        size_t column = first % width;
        size_t skipped = column % type->weights;
        size_t start =
            quantization_row_start(tensor->quantization, first / width) + column / type->weights * type->bytes;
        part = size_min(size_min(end - first, width - column), sizeof chunk / type->bytes * type->weights - skipped);
        if (!file_read_at(tensor->file, tensor->offset + start, chunk,
                          divide_up(skipped + part, type->weights) * type->bytes, error))
            return fail_within(error, "%s", tensor->file_name);
        blocks_widen(type, chunk, skipped, part, values);
    }
    return true;
}

bool tensor_read(const Tensor *tensor, size_t first, size_t count, float *values, Error *error)
{
    if (tensor_has_blocks(tensor) && !tensor->quantization->run_order)
        return blocks_read(tensor, first, count, values, error);
    if (tensor->quantization || !tensor->file) {
        if (!tensor_load(tensor, error))
            return false;
        tensor_widen(tensor, first, count, values);
        return true;
    }
    char chunk[16384];
    size_t width = element_bytes(tensor->type);
    if (width == 0)
        return fail(error, DECISOR_ERROR_MODEL, "%s: tensor %s does not hold floats", tensor->file_name, tensor->name);
    for (size_t done = 0; done < count;) {
        size_t part = size_min(count - done, sizeof chunk / width);
        if (!file_read_at(tensor->file, tensor->offset + (first + done) * width, chunk, part * width, error))
            return fail_within(error, "%s", tensor->file_name);
        elements_widen(tensor->type, chunk, part, values + done);
        done += part;
    }
    return true;
}

float *tensor_copy(const Tensor *tensor, Arena *arena, Error *error)
{
    float *values = arena_array(arena, float, tensor->elements);
    bool ok = values ? tensor_read(tensor, 0, tensor->elements, values, error) : fail_memory(error);
    return ok ? values : NULL;
}
