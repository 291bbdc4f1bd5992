/* The few parts of onnx.proto that say where weights are and what uses them. */
#include <stdlib.h>

#include "base/decimal.h"
#include "format/onnx_graph.h"
#include "format/protobuf.h"

enum { MODEL_GRAPH = 7, GRAPH_NODE = 1, GRAPH_INITIALIZER = 5 };
enum { NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_OPERATION = 4, NODE_ATTRIBUTE = 5 };
enum { ATTRIBUTE_NAME = 1, ATTRIBUTE_FLOAT = 2, ATTRIBUTE_INTEGER = 3, ATTRIBUTE_TENSOR = 5 };
enum { TENSOR_DIMS = 1, TENSOR_TYPE = 2, TENSOR_FLOATS = 4, TENSOR_NAME = 8, TENSOR_RAW = 9, TENSOR_EXTERNAL = 13 };
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2 };

/* Far above any export. An empty node takes two bytes in the file and many times that here. */
enum { MAX_ITEMS = 1 << 18, MAX_USES = 1 << 22 };

static const uint64_t whole_file = UINT64_MAX;

/* The last field with this number, as protocol buffers have it; or an empty one. */
static ProtoField field_find(ProtoCursor cursor, uint64_t number)
{
    ProtoField found = {0};
    for (ProtoField field; proto_next_field(&cursor, &field);)
        if (field.number == number)
            found = field;
    return found;
}

static Text text_or_empty(Text text)
{
    return text.data ? text : text_of("");
}

static Text text_find(ProtoCursor cursor, uint64_t number)
{
    return text_or_empty(field_find(cursor, number).bytes);
}

static ProtoField attribute_find(const OnnxNode *node, const char *name, uint64_t kind)
{
    bool is_damaged = false;
    ProtoCursor cursor = {node->message, &is_damaged};
    for (ProtoField field; proto_next_field(&cursor, &field);)
        if (field.number == NODE_ATTRIBUTE && text_is(text_find(proto_enter(&cursor, &field), ATTRIBUTE_NAME), name))
            return field_find(proto_enter(&cursor, &field), kind);
    return (ProtoField){0};
}

uint64_t onnx_integer(const OnnxNode *node, const char *attribute, uint64_t fallback)
{
    ProtoField field = attribute_find(node, attribute, ATTRIBUTE_INTEGER);
    return field.number ? field.integer : fallback;
}

float onnx_float(const OnnxNode *node, const char *attribute, float fallback)
{
    Text bytes = attribute_find(node, attribute, ATTRIBUTE_FLOAT).bytes;
    if (bytes.length == sizeof fallback)
        memcpy(&fallback, bytes.data, sizeof fallback);
    return fallback;
}

static bool axis_add(Tensor *tensor, uint64_t size)
{
    if (tensor->rank == TENSOR_MAX_RANK || size > SIZE_MAX / 8 / size_max(tensor->elements, 1))
        return false;
    tensor->shape[tensor->rank++] = (size_t)size;
    tensor->elements *= (size_t)size;
    return true;
}

/* Repeated numbers may be packed into one field. */
static bool axes_add(Tensor *tensor, const ProtoCursor *cursor, const ProtoField *field)
{
    ProtoCursor packed = proto_enter(cursor, field);
    bool ok = field->bytes.data || axis_add(tensor, field->integer);
    for (uint64_t size = 0; ok && proto_next_varint(&packed, &size);)
        ok = axis_add(tensor, size);
    return ok;
}

static bool decimal_take(Text digits, uint64_t *number)
{
    *number = 0;
    for (size_t i = 0; i < digits.length; i++) {
        if (digits.data[i] < '0' || digits.data[i] > '9' || i == 18)
            return false;
        *number = *number * 10 + (uint64_t)(digits.data[i] - '0');
    }
    return digits.length > 0;
}

static bool external_entry_read(OnnxConstant *constant, ProtoCursor entry, Arena *arena)
{
    Text key = text_find(entry, ENTRY_KEY);
    Text value = text_find(entry, ENTRY_VALUE);
    if (text_is(key, "location"))
        constant->location = arena_copy(arena, value);
    if (text_is(key, "offset"))
        return decimal_take(value, &constant->offset);
    return !text_is(key, "length") || decimal_take(value, &constant->length);
}

static void type_set(OnnxConstant *constant, uint64_t data_type)
{
    constant->data_type = data_type;
    constant->tensor.type = data_type == ONNX_F32    ? ELEMENT_F32
                            : data_type == ONNX_F16  ? ELEMENT_F16
                            : data_type == ONNX_BF16 ? ELEMENT_BF16
                                                     : ELEMENT_OTHER;
    constant->tensor.type_name = (const char *[]){"F32", "BF16", "F16", "", "integer"}[constant->tensor.type];
}

static void constant_add(OnnxGraph *graph, ProtoCursor cursor, Text name, Arena *arena)
{
    OnnxConstant *constant = &graph->constants[graph->constant_count++];
    Tensor *tensor = &constant->tensor;
    *tensor = (Tensor){.name = arena_copy(arena, name), .file_name = graph->file_name, .elements = 1};
    constant->length = whole_file;
    type_set(constant, field_find(cursor, TENSOR_TYPE).integer);
    for (ProtoField field; proto_next_field(&cursor, &field);) {
        if (field.number == TENSOR_RAW || field.number == TENSOR_FLOATS) {
            tensor->data = field.bytes.data;
            tensor->bytes = field.bytes.length;
        }
        if ((field.number == TENSOR_DIMS && !axes_add(tensor, &cursor, &field)) ||
            (field.number == TENSOR_EXTERNAL && !external_entry_read(constant, proto_enter(&cursor, &field), arena)))
            *cursor.is_damaged = true;
    }
}

static Text *texts_read(ProtoCursor cursor, uint64_t number, size_t *count, Arena *arena)
{
    size_t most = proto_count(cursor, number);
    *cursor.is_damaged |= most > MAX_ITEMS;
    Text *texts = *cursor.is_damaged ? NULL : arena_array(arena, Text, most);
    for (ProtoField field; texts && proto_next_field(&cursor, &field);)
        if (field.number == number)
            texts[(*count)++] = text_or_empty(field.bytes);
    return texts;
}

static void node_add(OnnxGraph *graph, ProtoCursor cursor, Arena *arena)
{
    OnnxNode *node = &graph->nodes[graph->node_count++];
    node->message = cursor.rest;
    node->operation = text_find(cursor, NODE_OPERATION);
    node->inputs = texts_read(cursor, NODE_INPUT, &node->input_count, arena);
    node->outputs = texts_read(cursor, NODE_OUTPUT, &node->output_count, arena);
    graph->use_count += node->input_count;
    *cursor.is_damaged |= graph->use_count > MAX_USES || node->output_count > 64;
    if (onnx_is(node, "Constant") && node->output_count == 1) {
        ProtoField value = attribute_find(node, "value", ATTRIBUTE_TENSOR);
        constant_add(graph, proto_enter(&cursor, &value), node->outputs[0], arena);
    }
}

static int constant_order(const void *left, const void *right)
{
    return strcmp(((const OnnxConstant *)left)->tensor.name, ((const OnnxConstant *)right)->tensor.name);
}

static int use_order(const void *left, const void *right)
{
    const OnnxUse *first = left;
    const OnnxUse *second = right;
    int order = text_compare(first->value, second->value);
    return order != 0 ? order : (first->node > second->node) - (first->node < second->node);
}

static bool graph_index(OnnxGraph *graph, Arena *arena, Error *error)
{
    OnnxUse *use = graph->uses = arena_array(arena, OnnxUse, graph->use_count);
    if (arena->failed)
        return fail_memory(error);
    for (const OnnxNode *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        for (size_t i = 0; i < node->input_count; i++)
            *use++ = (OnnxUse){node->inputs[i], node};
    qsort(graph->uses, graph->use_count, sizeof *graph->uses, use_order);
    qsort(graph->constants, graph->constant_count, sizeof *graph->constants, constant_order);
    return true;
}

bool onnx_graph_read(OnnxGraph *graph, Text content, const char *file_name, Arena *arena, Error *error)
{
    bool is_damaged = false;
    ProtoCursor cursor = {text_find((ProtoCursor){content, &is_damaged}, MODEL_GRAPH), &is_damaged};
    size_t nodes = proto_count(cursor, GRAPH_NODE);
    size_t items = nodes + proto_count(cursor, GRAPH_INITIALIZER);
    is_damaged |= items == 0 || items > MAX_ITEMS;
    *graph = (OnnxGraph){.file_name = file_name,
                         .nodes = arena_array(arena, OnnxNode, is_damaged ? 0 : nodes),
                         .constants = arena_array(arena, OnnxConstant, is_damaged ? 0 : items)};
    for (ProtoField field; !arena->failed && proto_next_field(&cursor, &field);) {
        ProtoCursor item = proto_enter(&cursor, &field);
        if (field.number == GRAPH_NODE)
            node_add(graph, item, arena);
        else if (field.number == GRAPH_INITIALIZER)
            constant_add(graph, item, text_find(item, TENSOR_NAME), arena);
    }
    if (is_damaged)
        return fail(error, DECISOR_ERROR_MODEL,
                    "%s: is cut short or damaged, or is not an ONNX model; copy or download it again", file_name);
    return graph_index(graph, arena, error);
}

bool onnx_constant_place(OnnxConstant *constant, const MappedFile *file, const char *file_name, Error *error)
{
    Tensor *tensor = &constant->tensor;
    uint64_t available = constant->offset <= file->size ? file->size - constant->offset : 0;
    uint64_t length = constant->length == whole_file ? available : constant->length;
    if (constant->offset > file->size || length > available)
        return fail(error, DECISOR_ERROR_MODEL,
                    "%s: tensor %s ends at byte %s, out of range of the file's %s; the file is cut short or damaged",
                    file_name, tensor->name, count_text(constant->offset + length).text, count_text(file->size).text);
    tensor_place(tensor, file, (size_t)constant->offset, (size_t)length);
    tensor->file_name = file_name;
    return true;
}

Text onnx_input(const OnnxNode *node, size_t index)
{
    return index < node->input_count ? node->inputs[index] : text_of("");
}

static int name_order(const void *name, const void *constant)
{
    return text_compare(*(const Text *)name, text_of(((const OnnxConstant *)constant)->tensor.name));
}

const OnnxConstant *onnx_constant(const OnnxGraph *graph, const OnnxNode *node, size_t input)
{
    Text name = onnx_input(node, input);
    return name.length ? bsearch(&name, graph->constants, graph->constant_count, sizeof(OnnxConstant), name_order)
                       : NULL;
}

const OnnxUse *onnx_uses(const OnnxGraph *graph, Text value, size_t *count)
{
    size_t first = 0;
    for (size_t end = graph->use_count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (text_compare(graph->uses[middle].value, value) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    *count = 0;
    while (value.length && first + *count < graph->use_count &&
           text_compare(graph->uses[first + *count].value, value) == 0)
        ++*count;
    return graph->uses + first;
}
