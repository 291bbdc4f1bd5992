#include "backend/ggml/nodes.h"

Node *node_add(const GraphBuilder *builder, Node *node)
{
    ggml_build_forward_expand(builder->graph, node);
    return node;
}

void node_store(const GraphBuilder *builder, Node *values, Node *destination)
{
    node_add(builder, ggml_cpy(builder->context, values, node_add(builder, destination)));
}

void node_scatter(const GraphBuilder *builder, Node *values, Node *table, Node *rows)
{
    node_add(builder, ggml_set_rows(builder->context, node_add(builder, table), values, rows));
}

Node *node_rows(const GraphBuilder *builder, Node *matrix, size_t first, size_t count)
{
    if (extent(count) == matrix->ne[1])
        return matrix;
    return ggml_view_2d(builder->context, matrix, matrix->ne[0], extent(count), matrix->nb[1], first * matrix->nb[1]);
}

Node *node_columns(const GraphBuilder *builder, Node *matrix, size_t first, size_t count)
{
    if (extent(count) == matrix->ne[0])
        return matrix;
    return ggml_view_2d(builder->context, matrix, extent(count), matrix->ne[1], matrix->nb[1], first * matrix->nb[0]);
}

Node *node_heads(const GraphBuilder *builder, Node *matrix, size_t column, size_t heads, size_t width, size_t stride)
{
    return ggml_view_3d(builder->context, matrix, extent(width), extent(heads), matrix->ne[1], stride * matrix->nb[0],
                        matrix->nb[1], column * matrix->nb[0]);
}

Projected node_linear(const GraphBuilder *builder, const DeviceLinear *linear, Node *input)
{
    Projected projected = {0};
    Node *product = NULL;
    for (size_t i = 0; i < linear->count; i++) {
        const LinearPart *part = &linear->parts[i];
        if (!product || part->first == 0) {
            product = node_matmul(builder->context, part->matrix, input);
            product = part->scale != 1 ? ggml_scale(builder->context, product, part->scale) : product;
            product = part->bias ? ggml_add(builder->context, product, part->bias) : product;
        }
        projected.parts[i] = node_columns(builder, product, part->first, part->outputs);
    }
    return projected;
}

Node *node_norm(const GraphBuilder *builder, Node *input, DeviceNorm norm, float epsilon)
{
    struct ggml_context *context = builder->context;
    if (norm.kind == NORM_LAYER)
        return ggml_add(context, ggml_mul(context, ggml_norm(context, input, epsilon), norm.weights), norm.biases);
    return norm.kind == NORM_RMS ? ggml_mul(context, ggml_rms_norm(context, input, epsilon), norm.weights) : input;
}
