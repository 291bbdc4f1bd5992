#include "backend/ggml/tensors.h"

#include <ggml-alloc.h>
#include <stdlib.h>

#include "base/system.h"

bool tensor_group_open(TensorGroup *group, size_t tensors, size_t extra_bytes, Error *error)
{
    size_t bytes = round_up(tensors * ggml_tensor_overhead() + extra_bytes, 64);
    *group = (TensorGroup){.memory = aligned_alloc(64, bytes)};
    if (group->memory)
        group->context = ggml_init((struct ggml_init_params){bytes, group->memory, .no_alloc = true});
    return group->context || fail_memory(error);
}

void tensor_group_close(TensorGroup *group, const Queue *queue)
{
    TensorGroup closing = *group;
    *group = (TensorGroup){0};
    ggml_free(closing.context);
    free(closing.memory);
    if (!queue->is_lost)
        ggml_backend_buffer_free(closing.buffer);
}

Node *tensor_group_add(const TensorGroup *group, enum ggml_type type, size_t rows, size_t width)
{
    return ggml_new_tensor_2d(group->context, type, extent(width), extent(rows));
}

/* Some drivers grant more than the device has, and then crawl or crash; so it is asked first. */
static bool room_require(const Queue *queue, size_t bytes, const char *purpose, Error *error)
{
    size_t total_bytes = 0;
    if (ggml_backend_buft_is_host(ggml_backend_dev_buffer_type(queue->device)) &&
        !memory_require(bytes, purpose, error))
        return false;
    return bytes <= queue_free_bytes(queue, &total_bytes) || queue_lacks_memory(queue, bytes, purpose, error);
}

bool tensor_group_allocate(TensorGroup *group, const Queue *queue, const char *purpose, Error *error)
{
    ggml_backend_buffer_type_t type = ggml_backend_dev_buffer_type(queue->device);
    size_t bytes = ggml_backend_alloc_ctx_tensors_from_buft_size(group->context, type);
    if (!room_require(queue, bytes, purpose, error))
        return false;
    group->buffer = ggml_backend_alloc_ctx_tensors_from_buft(group->context, type);
    return group->buffer || queue_lacks_memory(queue, bytes, purpose, error);
}

Node *tensor_group_allocate_span(TensorGroup *group, const Queue *queue, const char *purpose, Error *error)
{
    ggml_backend_buffer_type_t type = ggml_backend_dev_buffer_type(queue->device);
    size_t bytes = ggml_backend_alloc_ctx_tensors_from_buft_size(group->context, type);
    if (!room_require(queue, bytes, purpose, error))
        return NULL;
    if (!(group->buffer = ggml_backend_buft_alloc_buffer(type, bytes))) {
        queue_lacks_memory(queue, bytes, purpose, error);
        return NULL;
    }
    struct ggml_tallocr allocator = ggml_tallocr_new(group->buffer);
    for (Node *node = ggml_get_first_tensor(group->context); node; node = ggml_get_next_tensor(group->context, node))
        ggml_tallocr_alloc(&allocator, node);
    Node *span = tensor_group_add(group, GGML_TYPE_I8, 1, bytes);
    ggml_backend_tensor_alloc(group->buffer, span, ggml_backend_buffer_get_base(group->buffer));
    return span;
}
