/* Attention over all of a plan's keys at once; a mask keeps each token to its own row. */
#include <math.h>

#include "backend/ggml/device.h"

static Node *heads_turn(const Builder *builder, Node *heads)
{
    const Backbone *backbone = builder->backbone;
    const Frame *frame = builder->frame;
    int width = (int)backbone->rotated_width;
    if (!frame->shape.has_places)
        return ggml_rope_ext(builder->context, heads, frame->positions, NULL, width, GGML_ROPE_TYPE_NEOX, 0,
                             backbone->rope_theta, 1, 0, 1, 32, 1);
    bool is_tower = backbone->architecture == ARCHITECTURE_TOWER;
    int sections[ROPE_AXES] = {0};
    int rest = width / 2;
    for (size_t axis = 0; axis + 1 < ROPE_AXES; axis++) {
        sections[axis] = is_tower ? width / 4 : (int)backbone->rope_sections[axis];
        rest -= sections[axis];
    }
    sections[ROPE_AXES - 1] = is_tower ? width / 4 : rest > 0 ? rest : 0;
    return ggml_rope_multi(builder->context, heads, frame->positions, NULL, is_tower ? width / 2 : width, sections,
                           is_tower ? GGML_ROPE_TYPE_VISION : GGML_ROPE_TYPE_IMROPE, 0, backbone->rope_theta, 1, 0, 1,
                           32, 1);
}

/* One of the `parts` that each head's outputs consist of, as [tokens][heads][head_width]. */
static Node *heads_of(const Builder *builder, Node *rows, size_t part, size_t parts)
{
    size_t width = builder->backbone->head_width;
    int64_t heads = rows->ne[0] / extent(width * parts);
    Node *view = ggml_view_3d(builder->context, rows, extent(width), heads, rows->ne[1], parts * width * sizeof(float),
                              rows->nb[1], part * width * sizeof(float));
    return parts > 1 ? ggml_cont(builder->context, view) : view;
}

Queries attention_prepare(const Builder *builder, const DeviceLayer *layer, Node *normed)
{
    struct ggml_context *context = builder->context;
    const Frame *frame = builder->frame;
    const Shape *shape = &frame->shape;
    Node *keys = heads_of(builder, node_project(builder, layer->key, normed), 0, 1);
    keys = heads_turn(builder, node_norm(builder, keys, layer->key_norm));
    node_store(builder, ggml_reshape_2d(context, keys, frame->keys->ne[0], normed->ne[1]),
               node_rows(builder, frame->keys, shape->known, shape->tokens));
    node_store(builder, node_project(builder, layer->value, normed),
               node_rows(builder, frame->values, shape->known, shape->tokens));

    bool is_gated = builder->backbone->gated_attention;
    Node *projected = node_project(builder, layer->query, normed);
    Node *heads = heads_of(builder, projected, 0, is_gated ? 2 : 1);
    Queries queries = {heads_turn(builder, node_norm(builder, heads, layer->query_norm)), NULL};
    if (is_gated)
        queries.gates = ggml_reshape_2d(context, ggml_sigmoid(context, heads_of(builder, projected, 1, 2)),
                                        projected->ne[0] / 2, projected->ne[1]);
    return queries;
}

/* Some of [rows][heads * head_width], as [heads][count][head_width]. */
static Node *by_head(const Builder *builder, Node *rows, size_t heads, size_t first, size_t count)
{
    int64_t width = extent(builder->backbone->head_width);
    size_t head_bytes = ggml_row_size(rows->type, width);
    Node *view = ggml_view_3d(builder->context, rows, width, extent(heads), extent(count), head_bytes,
                              heads * head_bytes, first * heads * head_bytes);
    return ggml_permute(builder->context, view, 0, 2, 1, 3);
}

/* The fused form computes in F16, and does not take every head width on every device. */
static Node *heads_attend(const Builder *builder, Node *queries, Node *keys, Node *values, Node *mask)
{
    struct ggml_context *context = builder->context;
    float scale = 1 / sqrtf((float)builder->backbone->head_width);
    if (!builder->device->is_exact) {
        Node *fused = node_accumulated(ggml_flash_attn_ext(context, queries, keys, values, mask, scale, 0, 0));
        if (ggml_backend_dev_supports_op(builder->device->handle, fused))
            return fused;
    }
    Node *scores =
        ggml_soft_max_ext(context, node_multiply(builder, keys, (size_t)keys->ne[1], queries), mask, scale, 0);
    Node *columns = ggml_cont(context, ggml_transpose(context, values));
    Node *sums = node_multiply(builder, columns, builder->backbone->head_width, scores);
    return ggml_cont(context, ggml_permute(context, sums, 0, 2, 1, 3));
}

Node *attention_attend(const Builder *builder, Queries queries, size_t index)
{
    const Backbone *backbone = builder->backbone;
    const Frame *frame = builder->frame;
    Block block = frame->shape.blocks[index];
    Node *heads = heads_attend(
        builder, by_head(builder, queries.queries, backbone->query_heads, block.first, block.count),
        by_head(builder, frame->keys, backbone->key_heads, block.first_key, block.key_count),
        by_head(builder, frame->values, backbone->key_heads, block.first_key, block.key_count), frame->masks[index]);
    Node *rows = ggml_reshape_2d(builder->context, heads, heads->ne[0] * heads->ne[1], heads->ne[2]);
    if (!queries.gates)
        return rows;
    return ggml_mul(builder->context, rows, node_rows(builder, queries.gates, block.first, block.count));
}
