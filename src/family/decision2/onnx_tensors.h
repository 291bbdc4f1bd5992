#ifndef DECISOR_FAMILY_DECISION2_ONNX_TENSORS_H
#define DECISOR_FAMILY_DECISION2_ONNX_TENSORS_H

#include "arch/backbone.h"
#include "family/decision2/onnx_trace.h"

/* These need the external data. The second sets the norms' epsilon and RoPE's base, where the graph shows them. */
bool onnx_tensors_make(const OnnxModel *model, TensorSet *backbone, TensorSet *head, Arena *arena, Error *error);
void onnx_constants_apply(const OnnxGraph *graph, Backbone *backbone);

#endif
