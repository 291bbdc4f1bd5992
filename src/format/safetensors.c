/* A safetensors file is a 64-bit length, a JSON header of that length, and the data that the header points into. */
#include <stdlib.h>

#include "base/decimal.h"
#include "base/json.h"
#include "format/safetensors.h"

enum { LENGTH_BYTES = 8, POINTER_BYTES = 1024, MAX_HEADER_BYTES = 256 << 20 };

static bool shape_read(const Json *shape, Tensor *tensor)
{
    if (!json_is(shape, JSON_ARRAY) || shape->count > TENSOR_MAX_RANK)
        return false;
    tensor->rank = shape->count;
    tensor->elements = 1;
    for (size_t axis = 0; axis < shape->count; axis++) {
        uint64_t size = 0;
        if (!json_to_uint64(&shape->items[axis], &size) || size > SIZE_MAX / 8 / size_max(tensor->elements, 1))
            return false;
        tensor->shape[axis] = (size_t)size;
        tensor->elements *= (size_t)size;
    }
    return true;
}

/* Zero for a type that nothing reads. */
static size_t stored_element_bytes(const Tensor *tensor)
{
    if (strcmp(tensor->type_name, "I32") == 0 || strcmp(tensor->type_name, "U32") == 0)
        return 4;
    return strcmp(tensor->type_name, "U8") == 0 ? 1 : element_bytes(tensor->type);
}

static bool entry_read(const Json *entry, size_t start, Tensor *tensor, Error *error)
{
    static const char *const type_names[] = {
        [ELEMENT_F32] = "F32", [ELEMENT_BF16] = "BF16", [ELEMENT_F16] = "F16", [ELEMENT_E4M3] = "F8_E4M3"};
    tensor->type_name = json_string(json_get(entry, "dtype"));
    if (!tensor->type_name || !shape_read(json_get(entry, "shape"), tensor))
        return fail(error, DECISOR_ERROR_MODEL, "its dtype or shape is malformed");
    tensor->type = ELEMENT_F32;
    while (tensor->type < ELEMENT_OTHER && strcmp(tensor->type_name, type_names[tensor->type]) != 0)
        tensor->type++;

    const Json *offsets = json_get(entry, "data_offsets");
    uint64_t begin = 0;
    uint64_t end = 0;
    if (!json_is(offsets, JSON_ARRAY) || offsets->count != 2 || !json_to_uint64(&offsets->items[0], &begin) ||
        !json_to_uint64(&offsets->items[1], &end) || begin > end)
        return fail(error, DECISOR_ERROR_MODEL, "its data_offsets are malformed");
    size_t length = tensor->file->size - start;
    if (end > length)
        return fail(error, DECISOR_ERROR_MODEL,
                    "its data_offsets end at byte %s, out of range of the %s bytes of data; the file is cut short or "
                    "damaged",
                    count_text(end).text, count_text(length).text);
    tensor_place(tensor, tensor->file, start + (size_t)begin, (size_t)(end - begin));
    size_t width = stored_element_bytes(tensor);
    if (width > 0 && tensor->bytes != tensor->elements * width)
        return fail(error, DECISOR_ERROR_MODEL, "its data_offsets span %s bytes, which does not fit its shape",
                    count_text(tensor->bytes).text);
    return true;
}

static int offset_order(const void *left, const void *right)
{
    const Tensor *first = left;
    const Tensor *second = right;
    if (first->offset != second->offset)
        return first->offset < second->offset ? -1 : 1;
    return (first->bytes > second->bytes) - (first->bytes < second->bytes);
}

static const char *head_read(Arena *arena, const MappedFile *file, size_t bytes, Error *error)
{
    Tensor head = {.name = "names", .file_name = "header"};
    tensor_place(&head, file, 0, bytes);
    return tensor_bytes(&head, arena, error);
}

/* `start` is that of the data. */
static const Json *header_read(Arena *arena, const MappedFile *file, size_t *start, Error *error)
{
    const char *head = head_read(arena, file, size_min(file->size, POINTER_BYTES), error);
    uint64_t length = UINT64_MAX;
    if (!head)
        return NULL;
    if (file->size >= LENGTH_BYTES)
        memcpy(&length, head, LENGTH_BYTES);
    if (length > MAX_HEADER_BYTES || length > file->size - LENGTH_BYTES) {
        bool is_pointer = file->size < POINTER_BYTES && text_contains((Text){head, file->size}, "git-lfs");
        error_set(error, DECISOR_ERROR_MODEL, "%s",
                  is_pointer ? "this is a Git LFS pointer, not the weights; run `git lfs pull`"
                             : "the header's length is out of range; the file is cut short, or is not safetensors");
        return NULL;
    }
    *start = LENGTH_BYTES + (size_t)length;
    if (!(head = head_read(arena, file, *start, error)))
        return NULL;
    const Json *header = json_parse(arena, (Text){head + LENGTH_BYTES, (size_t)length}, DECISOR_ERROR_MODEL, error);
    if (json_is(header, JSON_OBJECT))
        return header;
    if (header)
        error_set(error, DECISOR_ERROR_MODEL, "it is not an object");
    error_add_prefix(error, "header");
    return NULL;
}

static bool tensors_add(Arena *arena, const MappedFile *file, const char *file_name, TensorSet *set, Error *error)
{
    size_t start = 0;
    const Json *header = header_read(arena, file, &start, error);
    if (!header)
        return false;
    Tensor *tensors = arena_array(arena, Tensor, set->count + header->count);
    if (!tensors)
        return fail_memory(error);
    size_t count = 0;
    for (const JsonMember *member = header->members; member < header->members + header->count; member++) {
        if (text_is(member->key, "__metadata__"))
            continue;
        tensors[count] = (Tensor){.name = member->key.data, .file_name = file_name, .file = file};
        if (!entry_read(&member->value, start, &tensors[count++], error))
            return fail_within(error, "tensor %s", member->key.data);
    }
    qsort(tensors, count, sizeof *tensors, offset_order);
    for (size_t i = 1; i < count; i++)
        if (tensors[i].offset < tensors[i - 1].offset + tensors[i - 1].bytes)
            return fail(error, DECISOR_ERROR_MODEL, "the data_offsets of tensors %s and %s overlap",
                        tensors[i - 1].name, tensors[i].name);

    for (size_t i = 0; i < set->count; i++)
        tensors[count++] = set->tensors[i];
    return tensor_set_make(tensors, count, set, error);
}

bool safetensors_read(Arena *arena, const MappedFile *file, const char *file_name, TensorSet *set, Error *error)
{
    return tensors_add(arena, file, file_name, set, error) || fail_within(error, "%s", file_name);
}
