#include "backend/ggml/attention.h"

#include <math.h>

/* A key that is out of sight is so by 1 or more. That many times over, it is minus infinity in F16. */
static const float unseen_factor = -1e6F;

void attention_add_masks(const GraphBuilder *builder)
{
    struct ggml_context *context = builder->context;
    const PassInputs *inputs = builder->inputs;
    for (size_t i = 0; i < builder->shape->block_count; i++) {
        QueryBlock block = builder->shape->blocks[i];
        Node *mask = builder->tensors->masks[i];
        Node *centres =
            ggml_repeat(context, node_columns(builder, inputs->centres, block.first_key, block.key_count), mask);
        Node *distances =
            ggml_abs(context, ggml_sub(context, centres, node_rows(builder, inputs->times, block.first, block.count)));
        Node *beyond =
            ggml_sub(context, distances, node_columns(builder, inputs->radii, block.first_key, block.key_count));
        node_store(builder, ggml_scale(context, ggml_relu(context, beyond), unseen_factor), mask);
    }
}

static Node *rope_apply(const GraphBuilder *builder, Node *heads)
{
    const Backbone *backbone = builder->backbone;
    Node *positions = builder->inputs->positions;
    Node *factors = builder->shape->stack->rope_factors;
    int width = (int)backbone->rope.dims;
    if (builder->shape->position_axes == 1)
        return ggml_rope_ext(builder->context, heads, positions, factors, width, GGML_ROPE_TYPE_NEOX, 0,
                             backbone->rope.theta, 1, 0, 1, 32, 1);
    bool is_grid = backbone->rope.kind == ROPE_GRID;
    int sections[ROPE_AXES] = {0};
    int rest = width / 2;
    for (size_t axis = 0; axis + 1 < ROPE_AXES; axis++) {
        sections[axis] = is_grid ? width / 4 : (int)backbone->rope.sections[axis];
        rest -= sections[axis];
    }
    sections[ROPE_AXES - 1] = is_grid ? width / 4 : rest > 0 ? rest : 0;
    return ggml_rope_multi(builder->context, heads, positions, factors, is_grid ? width / 2 : width, sections,
                           is_grid ? GGML_ROPE_TYPE_VISION : GGML_ROPE_TYPE_IMROPE, 0, backbone->rope.theta, 1, 0, 1,
                           32, 1);
}

static void prefixes_exchange(const GraphBuilder *builder, size_t layer)
{
    const PassShape *shape = builder->shape;
    const PassInputs *inputs = builder->inputs;
    Node *own = builder->tensors->keys_values;
    Node *saved = shape->cached || shape->saves ? builder->device->prefixes.layers[layer].keys_values : NULL;
    if (shape->cached)
        node_store(builder, ggml_get_rows(builder->context, saved, inputs->loaded_rows),
                   node_rows(builder, own, 0, shape->cached));
    if (shape->saves)
        node_scatter(builder, node_rows(builder, own, shape->cached, shape->tokens), saved, inputs->saved_rows);
}

/* The values go last, so that their product is still in use when the others are normed and rotated: CUDA would not fuse
 * those steps if their result took its place. */
AttentionQueries attention_add_projections(const GraphBuilder *builder, size_t index, Node *normed)
{
    const Backbone *backbone = builder->backbone;
    const DeviceLayer *layer = &builder->shape->stack->layers[index];
    size_t width = backbone->head_dim;
    size_t key_width = backbone->kv_heads * width;
    size_t stride = backbone->gated_attention ? 2 * width : width;
    Projected projected = node_linear(builder, &layer->mixer_in, normed);

    Node *queries = node_heads(builder, projected.parts[0], 0, backbone->query_heads, width, stride);
    queries =
        node_add(builder, rope_apply(builder, node_norm(builder, queries, layer->query_norm, backbone->norm_epsilon)));
    Node *keys = node_heads(builder, projected.parts[1], 0, backbone->kv_heads, width, width);
    keys = rope_apply(builder, node_norm(builder, keys, layer->key_norm, backbone->norm_epsilon));
    keys = ggml_view_2d(builder->context, keys, extent(key_width), keys->ne[2], keys->nb[2], 0);
    Node *table = builder->tensors->keys_values;
    node_scatter(builder, keys, node_columns(builder, table, 0, key_width), builder->inputs->key_rows);
    node_store(builder, projected.parts[2],
               node_rows(builder, node_columns(builder, table, key_stride(backbone), key_width), builder->shape->cached,
                         builder->shape->tokens));
    prefixes_exchange(builder, index);
    if (!backbone->gated_attention)
        return (AttentionQueries){queries, NULL};
    return (AttentionQueries){queries,
                              node_heads(builder, projected.parts[0], width, backbone->query_heads, width, stride)};
}

/* Some of [tokens][heads][width]. */
static Node *tokens_take(const GraphBuilder *builder, Node *heads, size_t first, size_t count)
{
    return ggml_view_3d(builder->context, heads, heads->ne[0], heads->ne[1], extent(count), heads->nb[1], heads->nb[2],
                        first * heads->nb[2]);
}

static Node *heads_first(const GraphBuilder *builder, Node *heads, size_t first, size_t count)
{
    return ggml_permute(builder->context, tokens_take(builder, heads, first, count), 0, 2, 1, 3);
}

/* The fused form computes in F16, and does not take every head width on every device. */
static Node *heads_attend(const GraphBuilder *builder, Node *queries, Node *keys, Node *values, Node *mask)
{
    struct ggml_context *context = builder->context;
    float scale = 1 / sqrtf((float)builder->backbone->head_dim);
    if (!builder->device->weights.is_exact) {
        Node *fused = ggml_flash_attn_ext(context, queries, keys, values, mask, scale, 0, 0);
        ggml_prec_set_acc(fused, GGML_PREC_F32);
        if (ggml_backend_dev_supports_op(builder->device->queue.device, fused))
            return fused;
    }
    Node *scores = ggml_soft_max_ext(context, node_matmul(context, keys, ggml_cont(context, queries)), mask, scale, 0);
    Node *sums = node_matmul(context, ggml_cont(context, ggml_transpose(context, values)), scores);
    return ggml_cont(context, ggml_permute(context, sums, 0, 2, 1, 3));
}

Node *attention_add_block(const GraphBuilder *builder, AttentionQueries queries, size_t index)
{
    struct ggml_context *context = builder->context;
    QueryBlock block = builder->shape->blocks[index];
    size_t width = builder->backbone->head_dim;
    size_t kv_heads = builder->backbone->kv_heads;
    Node *keys = node_heads(builder, builder->tensors->keys_values, 0, kv_heads, width, width);
    Node *values =
        node_heads(builder, builder->tensors->keys_values, key_stride(builder->backbone), kv_heads, width, width);
    Node *heads =
        heads_attend(builder, heads_first(builder, queries.queries, block.first, block.count),
                     heads_first(builder, keys, block.first_key, block.key_count),
                     heads_first(builder, values, block.first_key, block.key_count), builder->tensors->masks[index]);
    if (queries.gates) {
        Node *gates = ggml_cont(context, tokens_take(builder, queries.gates, block.first, block.count));
        heads = ggml_mul(context, heads, ggml_sigmoid(context, gates));
    }
    return ggml_reshape_2d(context, heads, heads->ne[0] * heads->ne[1], heads->ne[2]);
}
