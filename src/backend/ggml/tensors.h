/* Groups of ggml tensors, and their memory on the device. ggml lists dimensions innermost first; comments in this
 * folder list them outermost first, as elsewhere. */
#ifndef DECISOR_BACKEND_GGML_TENSORS_H
#define DECISOR_BACKEND_GGML_TENSORS_H

#include "backend/ggml/queue.h"

typedef struct ggml_tensor Node;

/* The descriptions lie in memory of ours: where ggml's own allocation fails, it aborts. */
typedef struct {
    struct ggml_context *context;
    void *memory;
    ggml_backend_buffer_t buffer; /* once allocated */
} TensorGroup;

/* A size as ggml takes it. */
static inline int64_t extent(size_t size)
{
    return (int64_t)size;
}

/* Closing a zeroed group is harmless. */
bool tensor_group_open(TensorGroup *group, size_t tensors, size_t extra_bytes, Error *error);
void tensor_group_close(TensorGroup *group, const Queue *queue);

Node *tensor_group_add(const TensorGroup *group, enum ggml_type type, size_t rows, size_t width);

/* `purpose` completes "too little memory to ...". */
bool tensor_group_allocate(TensorGroup *group, const Queue *queue, const char *purpose, Error *error);

/* Allocates the tensors one after another, and adds one that spans them all, so that one copy fills them. */
Node *tensor_group_allocate_span(TensorGroup *group, const Queue *queue, const char *purpose, Error *error);

#endif
