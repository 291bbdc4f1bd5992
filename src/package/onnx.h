/* An ONNX export of a Qwen3 Decision 2.0 model. Its graph is never run. It is read (onnx_graph.c) and followed to learn
 * which constant is which weight (onnx_trace.c), and those become tensors (onnx_tensors.c). */
#ifndef DECISOR_PACKAGE_ONNX_H
#define DECISOR_PACKAGE_ONNX_H

#include "package/backbone.h"

#define ONNX_QWEN3_5_REFUSAL "ONNX conversions of Qwen3.5 models are not supported; use the original package"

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

typedef struct {
    const char *name; /* as in the original package */
    bool is_in_head;
    const OnnxConstant *constant;
    const OnnxNode *node; /* that applies a matrix; NULL for a vector */
    size_t rows, columns; /* a vector has one row */
} OnnxWeight;

typedef struct OnnxModel {
    OnnxGraph graph;
    OnnxWeight *weights;
    size_t weight_count, layer_count;
    size_t vocabulary, hidden, intermediate, query_width, key_width, head_width, readout_width;
} OnnxModel;

/* Fills in all but the graph, without the external data. */
bool onnx_trace(OnnxModel *model, Arena *arena, Error *error);

/* These need the external data. The second sets the norms' epsilon and RoPE's base, where the graph shows them. */
bool onnx_tensors_make(const OnnxModel *model, TensorSet *backbone, TensorSet *head, Arena *arena, Error *error);
void onnx_constants_apply(const OnnxGraph *graph, Backbone *backbone);

#endif
