/* An ONNX file's nodes and constants. */
#ifndef DECISOR_FORMAT_ONNX_GRAPH_H
#define DECISOR_FORMAT_ONNX_GRAPH_H

#include "format/tensor.h"

enum { ONNX_F32 = 1, ONNX_U8 = 2, ONNX_F16 = 10, ONNX_BF16 = 16, ONNX_UINT4 = 21, ONNX_INT4 = 22 };

/* An initializer, or the value of a Constant node. The size of its data is checked when it is used. */
typedef struct {
    Tensor tensor; /* external data is not there until onnx_constant_place() */
    uint64_t data_type;
    const char *location; /* of external data; else NULL */
    uint64_t offset, length;
} OnnxConstant;

typedef struct {
    Text operation;
    Text *inputs, *outputs;
    size_t input_count, output_count;
    Text message; /* for its attributes */
} OnnxNode;

typedef struct {
    Text value;
    const OnnxNode *node;
} OnnxUse;

typedef struct {
    const char *file_name;
    OnnxNode *nodes;
    OnnxConstant *constants; /* sorted by name */
    OnnxUse *uses;           /* every input of every node, sorted by value */
    size_t node_count, constant_count, use_count;
} OnnxGraph;

/* The graph points into `content`. */
bool onnx_graph_read(OnnxGraph *graph, Text content, const char *file_name, Arena *arena, Error *error);
bool onnx_constant_place(OnnxConstant *constant, const MappedFile *file, const char *file_name, Error *error);

/* Empty, or NULL, where the node has no such input or that is no constant. */
Text onnx_input(const OnnxNode *node, size_t index);
const OnnxConstant *onnx_constant(const OnnxGraph *graph, const OnnxNode *node, size_t input);

const OnnxUse *onnx_uses(const OnnxGraph *graph, Text value, size_t *count);
uint64_t onnx_integer(const OnnxNode *node, const char *attribute, uint64_t fallback);
float onnx_float(const OnnxNode *node, const char *attribute, float fallback);

static inline bool onnx_is(const OnnxNode *node, const char *operation)
{
    return text_is(node->operation, operation);
}

#endif
