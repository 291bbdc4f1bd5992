/* An ONNX graph is refused, or gives tensors that can be read. It stands in for its own external data too. */
#include "family/decision2/onnx_tensors.h"
#include "tensors.h"

/* Each constant gets an allocation of its own, so that the sanitizer sees a read past its end. */
static bool constants_place(const OnnxGraph *graph, const MappedFile *file, Arena *arena, Error *error)
{
    for (OnnxConstant *constant = graph->constants; constant < graph->constants + graph->constant_count; constant++) {
        Tensor *tensor = &constant->tensor;
        if (constant->location && !onnx_constant_place(constant, file, "fuzz", error))
            return false;
        char *copy = arena_array(arena, char, tensor->bytes);
        if (tensor->bytes > 0)
            tensor->data = memcpy(copy, tensor->data, tensor->bytes);
        tensor->file = NULL;
    }
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    MappedFile file = {.data = (const char *)data, .size = size, .descriptor = -1};
    Arena arena = {0};
    Error error;
    OnnxModel model = {0};
    TensorSet backbone = {0};
    TensorSet head = {0};
    if (onnx_graph_read(&model.graph, (Text){file.data, size}, "fuzz", &arena, &error) &&
        onnx_trace(&model, &arena, &error) && constants_place(&model.graph, &file, &arena, &error) &&
        onnx_tensors_make(&model, &backbone, &head, &arena, &error)) {
        onnx_constants_apply(&model.graph, &(Backbone){.rope.dims = model.head_dim, .rope.theta = 1});
        tensors_read(&backbone);
        tensors_read(&head);
    } else {
        refusal_check(&error);
    }
    arena_free(&arena);
    return 0;
}
