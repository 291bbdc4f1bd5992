/* The forward pass, as ggml's nodes. A device runs nodes in the order in which they join the graph, so what
 * node_store() writes is there for all that is added after it. */
#include "backend/ggml/device.h"

/* For one layer, with room to spare: ggml ends the process when it runs out. */
size_t graph_node_limit(const Shape *shape)
{
    return 160 + 96 * shape->block_count + 32 * shape->wave_count;
}

void node_store(const Builder *builder, Node *values, Node *destination)
{
    ggml_build_forward_expand(builder->graph, ggml_cpy(builder->context, values, destination));
}

Node *node_rows(const Builder *builder, Node *rows, size_t first, size_t count)
{
    if (extent(count) == rows->ne[1])
        return rows;
    return ggml_view_2d(builder->context, rows, rows->ne[0], extent(count), rows->nb[1], first * rows->nb[1]);
}

/* Unless told otherwise, GPUs sum in F16, which moves logits by as much as a fifth. */
Node *node_accumulated(Node *product)
{
#if GGML_MAJOR >= 1
    ggml_prec_set_acc(product, GGML_PREC_F32);
#else
    if (product->op == GGML_OP_FLASH_ATTN_EXT)
        ggml_flash_attn_ext_set_prec(product, GGML_PREC_F32);
    else
        ggml_mul_mat_set_prec(product, GGML_PREC_F32);
#endif
    return product;
}

/* Each of `right`'s rows by the first `outputs` rows of `left`. */
Node *node_multiply(const Builder *builder, Node *left, size_t outputs, Node *right)
{
    struct ggml_context *context = builder->context;
    int64_t rows = right->ne[1];
    if (rows < LEAST_PRODUCT_ROWS)
        right = ggml_pad(context, ggml_cont(context, right), 0, LEAST_PRODUCT_ROWS - (int)rows, 0, 0);
    Node *product = node_accumulated(ggml_mul_mat(context, left, right));
#if GGML_MAJOR >= 1
    if (left->type == GGML_TYPE_F32 || left->type == GGML_TYPE_NVFP4)
        ggml_prec_set_src(product, left->type == GGML_TYPE_F32 ? GGML_PREC_F32 : GGML_PREC_Q8, 1);
#endif
    if (product->ne[0] == extent(outputs) && product->ne[1] == rows)
        return product;
    return ggml_cont(context, ggml_view_3d(context, product, extent(outputs), rows, product->ne[2], product->nb[1],
                                           product->nb[2], 0));
}

Node *node_project(const Builder *builder, Matrix matrix, Node *input)
{
    Node *output = node_multiply(builder, matrix.weights, matrix.outputs, input);
    if (matrix.scale != 1)
        output = ggml_scale(builder->context, output, matrix.scale);
    return matrix.bias ? ggml_add(builder->context, output, matrix.bias) : output;
}

Node *node_norm(const Builder *builder, Node *input, DeviceNorm norm)
{
    struct ggml_context *context = builder->context;
    float epsilon = builder->backbone->norm_epsilon;
    if (norm.biases)
        return ggml_add(context, ggml_mul(context, ggml_norm(context, input, epsilon), norm.weights), norm.biases);
    return norm.weights ? ggml_mul(context, ggml_rms_norm(context, input, epsilon), norm.weights) : input;
}

/* The tanh form. On some devices ggml's own looks it up in a table of F16. */
static Node *gelu(const Builder *builder, Node *x)
{
    struct ggml_context *context = builder->context;
    if (!builder->device->is_exact)
        return ggml_gelu(context, x);
    Node *factor = ggml_scale_bias(context, ggml_sqr(context, x), 1.59576912F * 0.044715F, 1.59576912F);
    return ggml_mul(context, ggml_sigmoid(context, ggml_mul(context, factor, x)), x);
}

/* All of a layer that comes after its tokens have mixed. */
static Node *layer_finish(const Builder *builder, const DeviceLayer *layer, Node *x, Node *mixed)
{
    struct ggml_context *context = builder->context;
    x = ggml_add(context, node_project(builder, layer->mixer_output, mixed), x);
    Node *normed = node_norm(builder, x, layer->mlp_norm);
    Node *inner = node_project(builder, layer->up, normed);
    inner = layer->gate.weights ? ggml_swiglu_split(context, node_project(builder, layer->gate, normed), inner)
                                : gelu(builder, inner);
    return ggml_add(context, node_project(builder, layer->down, inner), x);
}

/* Gives the residual stream after the layer: of all tokens, or with `reads` of those alone. */
static Node *layer_add(const Builder *builder, const DeviceLayer *layer, Node *x, Node *reads)
{
    struct ggml_context *context = builder->context;
    const Frame *frame = builder->frame;
    Node *normed = node_norm(builder, x, layer->mixer_norm);
    Node *recalled = layer->mixer == MIXER_DELTA ? delta_mix(builder, layer, normed) : NULL;
    Queries queries = recalled ? (Queries){0} : attention_prepare(builder, layer, normed);
    Node *joined = NULL;
    for (size_t i = 0; i < frame->shape.block_count; i++) {
        Block block = frame->shape.blocks[i];
        Node *mixed =
            recalled ? node_rows(builder, recalled, block.first, block.count) : attention_attend(builder, queries, i);
        if (reads || frame->shape.block_count == 1)
            joined = joined ? ggml_concat(context, joined, mixed, 1) : mixed;
        else
            node_store(builder, layer_finish(builder, layer, node_rows(builder, x, block.first, block.count), mixed),
                       node_rows(builder, frame->residual, block.first, block.count));
    }
    if (reads)
        return layer_finish(builder, layer, ggml_get_rows(context, x, reads), ggml_get_rows(context, joined, reads));
    return joined ? layer_finish(builder, layer, x, joined) : frame->residual;
}

/* The merger's GELU is the exact one, unlike the layers'. */
static Node *patches_merge(const Builder *builder, const Stack *tower, Node *normed)
{
    Node *joined =
        ggml_reshape_2d(builder->context, normed, normed->ne[0] * MERGED_PATCHES, normed->ne[1] / MERGED_PATCHES);
    Node *widened = ggml_gelu_erf(builder->context, node_project(builder, tower->merger_in, joined));
    return node_project(builder, tower->merger_out, widened);
}

void graph_build(const Builder *builder, size_t first_layer, size_t end_layer)
{
    const Frame *frame = builder->frame;
    const Stack *stack = frame->shape.stack;
    Node *x = frame->residual;
    if (frame->pixels)
        x = ggml_add(builder->context, node_project(builder, stack->patches, frame->pixels), x);
    for (size_t i = first_layer; i < end_layer; i++)
        x = layer_add(builder, &stack->layers[i], x, i + 1 == frame->shape.layer_count ? frame->reads : NULL);
    if (end_layer == frame->shape.layer_count) {
        x = node_norm(builder, x, stack->final_norm);
        node_store(builder, frame->pixels ? patches_merge(builder, stack, x) : x, frame->output);
    } else if (x != frame->residual) {
        node_store(builder, x, frame->residual);
    }
}
