/* Makes frames, runs their graphs, and keeps the small ones for later passes. */
#include <stdlib.h>

#include "backend/ggml/device.h"

enum { IDLE_FRAMES = 32, IDLE_BYTES = 1 << 30, FIXED_TENSORS = 16 };

static const char purpose[] = "answer this request";

/* Only shapes of one block are kept, and that block follows from the rest. */
static bool shapes_match(const Shape *left, const Shape *right)
{
    return left->stack == right->stack && left->layer_count == right->layer_count && left->tokens == right->tokens &&
           left->reads == right->reads && left->known == right->known && left->origins == right->origins &&
           left->has_places == right->has_places && left->is_stepwise == right->is_stepwise &&
           left->wave_count == right->wave_count &&
           (left->wave_count == 0 || memcmp(left->waves, right->waves, left->wave_count * sizeof(Wave)) == 0);
}

static void frame_free(Frame *frame)
{
    ggml_gallocr_free(frame->allocator);
    store_close(&frame->temporary);
    store_close(&frame->fixed);
    arena_free(&frame->arena);
    free(frame);
}

static Node *tensor_add(const Frame *frame, enum ggml_type type, size_t rows, size_t width)
{
    return ggml_new_tensor_2d(frame->fixed.context, type, extent(width), extent(rows));
}

static void recurrence_declare(Frame *frame)
{
    const Shape *shape = &frame->shape;
    const DeltaShape *delta = &shape->stack->backbone->delta;
    frame->inputs = tensor_add(frame, GGML_TYPE_F32, shape->origins * WINDOW + shape->tokens, delta->channels);
    frame->states = tensor_add(frame, GGML_TYPE_F32, shape->slots, delta_state_floats(delta));
    frame->recalled = tensor_add(frame, GGML_TYPE_F32, shape->tokens, delta->value_heads * delta_side(delta));
    frame->live = tensor_add(frame, GGML_TYPE_F32, shape->tokens, 1);
    for (size_t n = 0; n < WINDOW; n++)
        frame->history[n] = tensor_add(frame, GGML_TYPE_I32, 1, shape->tokens);
    for (size_t i = 0; i < shape->wave_count; i++) {
        frame->waves[i].tokens =
            tensor_add(frame, GGML_TYPE_I32, 1, shape->waves[i].run_count * shape->waves[i].length);
        frame->waves[i].starts = tensor_add(frame, GGML_TYPE_I32, 1, shape->waves[i].run_count);
    }
}

static void tensors_declare(Frame *frame, const Device *device)
{
    const Shape *shape = &frame->shape;
    const Backbone *backbone = shape->stack->backbone;
    frame->residual = tensor_add(frame, GGML_TYPE_F32, shape->tokens, backbone->hidden);
    frame->positions = tensor_add(frame, GGML_TYPE_I32, 1, shape->tokens * (shape->has_places ? ROPE_AXES : 1));
    frame->output = tensor_add(frame, GGML_TYPE_F32, shape->reads, device->text.backbone->hidden);
    frame->keys = tensor_add(frame, key_type(device), shape->keys, backbone->key_heads * backbone->head_width);
    frame->values = ggml_dup_tensor(frame->fixed.context, frame->keys);
    if (shape->stack == &device->tower) {
        frame->pixels = tensor_add(frame, GGML_TYPE_F32, shape->tokens, PATCH_VALUES);
        return;
    }
    frame->reads = tensor_add(frame, GGML_TYPE_I32, 1, shape->reads);
    for (size_t i = 0; i < shape->block_count; i++)
        frame->masks[i] = tensor_add(frame, GGML_TYPE_F16, shape->blocks[i].count, shape->blocks[i].key_count);
    if (shape->wave_count > 0)
        recurrence_declare(frame);
}

/* Given an operation that it lacks, a device ends the process. */
static bool graph_check(const Device *device, struct ggml_cgraph *graph, Error *error)
{
    for (int i = 0; i < ggml_graph_n_nodes(graph); i++) {
        const Node *node = ggml_graph_node(graph, i);
        if (!ggml_backend_dev_supports_op(device->handle, node))
            return fail(error, DECISOR_ERROR_UNAVAILABLE,
                        "%s cannot compute ggml's %s on %zu by %zu values, which this model needs; use another device, "
                        "or a newer ggml",
                        device->facts.name, ggml_op_desc(node), (size_t)ggml_nrows(node), (size_t)node->ne[0]);
    }
    return true;
}

static bool graph_reserve(const Device *device, const Frame *frame, struct ggml_cgraph *graph, Error *error)
{
    if (ggml_gallocr_reserve(frame->allocator, graph))
        return true;
    size_t bytes = 0;
    ggml_gallocr_reserve_n_size(frame->allocator, graph, NULL, NULL, &bytes);
    return device_lacks_memory(device, bytes, purpose, error);
}

static bool graphs_build(Frame *frame, const Device *device, Error *error)
{
    const Shape *shape = &frame->shape;
    size_t layers = shape->layer_count / frame->graph_count;
    size_t nodes = graph_node_limit(shape) * (layers + 1);
    if (!store_open(&frame->temporary, nodes * frame->graph_count,
                    ggml_graph_overhead_custom(nodes, false) * frame->graph_count, error))
        return false;
    frame->allocator = ggml_gallocr_new(ggml_backend_dev_buffer_type(device->handle));
    for (size_t i = 0; i < frame->graph_count; i++) {
        Builder builder = {device, frame, shape->stack->backbone, frame->temporary.context,
                           ggml_new_graph_custom(frame->temporary.context, nodes, false)};
        graph_build(&builder, i * layers, (i + 1) * layers);
        frame->graphs[i].nodes = builder.graph;
        if (!graph_check(device, builder.graph, error) || !graph_reserve(device, frame, builder.graph, error))
            return false;
    }
    return true;
}

static bool frame_init(Frame *frame, const Device *device, const Shape *shape, Error *error)
{
    *frame = (Frame){.shape = *shape,
                     .is_reusable = shape->block_count == 1,
                     .graph_count = shape->is_stepwise ? shape->layer_count : 1};
    frame->shape.blocks = arena_array(&frame->arena, Block, shape->block_count);
    frame->shape.waves = arena_array(&frame->arena, Wave, shape->wave_count);
    frame->masks = arena_array(&frame->arena, Node *, shape->block_count);
    frame->waves = arena_array(&frame->arena, WaveInputs, shape->wave_count);
    frame->graphs = arena_array(&frame->arena, Graph, frame->graph_count);
    if (frame->arena.failed)
        return fail_memory(error);
    memcpy(frame->shape.blocks, shape->blocks, shape->block_count * sizeof(Block));
    for (size_t i = 0; i < shape->wave_count; i++)
        frame->shape.waves[i] = shape->waves[i];
    if (!store_open(&frame->fixed, FIXED_TENSORS + shape->block_count + 2 * shape->wave_count, 0, error))
        return false;
    tensors_declare(frame, device);
    return store_place(&frame->fixed, device, purpose, error) && graphs_build(frame, device, error);
}

static Frame *frame_make(const Device *device, const Shape *shape, Error *error)
{
    Frame *frame = malloc(sizeof *frame);
    if (!frame) {
        (void)fail_memory(error);
        return NULL;
    }
    if (frame_init(frame, device, shape, error))
        return frame;
    frame_free(frame);
    return NULL;
}

Frame *frame_take(Device *device, const Shape *shape, Error *error)
{
    Frame **link = &device->idle_frames;
    while (*link && !shapes_match(&(*link)->shape, shape))
        link = &(*link)->next;
    Frame *frame = *link;
    if (frame)
        *link = frame->next;
    else
        frame = frame_make(device, shape, error);
    if (!frame && device->idle_frames && error->status == DECISOR_ERROR_MEMORY) {
        frames_drop(device);
        frame = frame_make(device, shape, error);
    }
    if (frame)
        ggml_backend_buffer_clear(frame->fixed.buffer, 0);
    return frame;
}

/* A frame's graphs take turns in one buffer, which was sized for them all. Should ggml replace it all the same, the
 * graphs before this one point nowhere, so the frame is not used again. */
static bool graph_place(const Device *device, Frame *frame, Graph *graph, Error *error)
{
    size_t bytes = ggml_gallocr_get_buffer_size(frame->allocator, 0);
    if (!graph_reserve(device, frame, graph->nodes, error))
        return false;
    frame->is_reusable &= ggml_gallocr_get_buffer_size(frame->allocator, 0) == bytes;
    graph->is_placed = ggml_gallocr_alloc_graph(frame->allocator, graph->nodes);
    return graph->is_placed || device_lacks_memory(device, bytes, purpose, error);
}

bool frame_run(const Device *device, Frame *frame, size_t index, Error *error)
{
    Graph *graph = &frame->graphs[index];
    bool ok = graph->is_placed || graph_place(device, frame, graph, error);
    enum ggml_status status = ok ? ggml_backend_graph_compute(device->queue, graph->nodes) : GGML_STATUS_SUCCESS;
    if (status != GGML_STATUS_SUCCESS)
        ok = fail(error, status == GGML_STATUS_ALLOC_FAILED ? DECISOR_ERROR_MEMORY : DECISOR_ERROR_SYSTEM,
                  "%s failed while computing (%s)", device->facts.name, ggml_status_to_string(status));
    frame->is_reusable &= ok;
    return ok;
}

static void frames_free(Frame **list)
{
    while (*list) {
        Frame *frame = *list;
        *list = frame->next;
        frame_free(frame);
    }
}

void frame_give_back(Device *device, Frame *frame)
{
    if (!frame)
        return;
    if (!frame->is_reusable) {
        frame_free(frame);
        return;
    }
    frame->next = device->idle_frames;
    device->idle_frames = frame;
    Frame **link = &device->idle_frames;
    for (size_t count = 0, bytes = 0; *link && count < IDLE_FRAMES; count++, link = &(*link)->next) {
        bytes += ggml_backend_buffer_get_size((*link)->fixed.buffer);
        bytes += ggml_gallocr_get_buffer_size((*link)->allocator, 0);
        if (bytes > IDLE_BYTES)
            break;
    }
    frames_free(link);
}

void frames_drop(Device *device)
{
    frames_free(&device->idle_frames);
}
