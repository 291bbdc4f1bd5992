/* An ONNX export of a Qwen3 Decision 2.0 model. Its graph is never run. It is read (format/onnx_graph.c) and followed
 * to learn which constant is which weight (onnx_trace.c), and those become tensors (onnx_tensors.c). */
#ifndef DECISOR_FAMILY_DECISION2_ONNX_TRACE_H
#define DECISOR_FAMILY_DECISION2_ONNX_TRACE_H

#include "format/onnx_graph.h"

#define ONNX_QWEN3_5_REFUSAL "ONNX conversions of Qwen3.5 models are not supported; use the original package"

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
    size_t vocabulary, hidden, intermediate, query_width, key_width, head_dim;
    size_t readout_width; /* of the decision head */
} OnnxModel;

/* Fills in all but the graph, without the external data. */
bool onnx_trace(OnnxModel *model, Arena *arena, Error *error);

#endif
