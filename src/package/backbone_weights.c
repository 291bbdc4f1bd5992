#include <stdio.h>

#include "package/backbone.h"

/* After the first failure every look-up gives NULL, so a layer reads as a plain list of its tensors. */
typedef struct {
    Backbone *backbone;
    const TensorSet *tensors;
    Arena *arena;
    Error *error;
    char prefix[64];
    bool failed;
} Binder;

static const Tensor *tensor_bind(Binder *binder, const char *name, const size_t shape[TENSOR_MAX_RANK])
{
    char full_name[160];
    (void)snprintf(full_name, sizeof full_name, "%s%s", binder->prefix, name);
    const Tensor *tensor = binder->failed ? NULL : tensor_require(binder->tensors, full_name, shape, binder->error);
    binder->failed = tensor == NULL;
    binder->backbone->parameters += tensor ? tensor->elements : 0;
    return tensor;
}

static const Tensor *matrix_bind(Binder *binder, const char *name, size_t outputs, size_t inputs)
{
    return tensor_bind(binder, name, SHAPE(outputs, inputs));
}

static float *values_copy(Binder *binder, const Tensor *tensor)
{
    float *values = tensor ? tensor_copy(tensor, binder->arena, binder->error) : NULL;
    binder->failed = values == NULL;
    return values;
}

static float *vector_bind(Binder *binder, const char *name, size_t width)
{
    return values_copy(binder, tensor_bind(binder, name, SHAPE(width)));
}

static float *norm_bind(Binder *binder, const char *name, size_t width)
{
    float *weights = vector_bind(binder, name, width);
    if (weights && binder->backbone->architecture == ARCHITECTURE_QWEN3_5)
        for (size_t i = 0; i < width; i++)
            weights[i] += 1;
    return weights;
}

/* Stored as [channels][1][taps]; kernels want the channels adjacent. */
static float *taps_bind(Binder *binder, const char *name, size_t channels)
{
    const Tensor *tensor = tensor_bind(binder, name, SHAPE(channels, 1, CONVOLUTION_TAPS));
    const float *stored = values_copy(binder, tensor);
    float *taps = values_copy(binder, stored ? tensor : NULL);
    for (size_t i = 0; taps && i < channels * CONVOLUTION_TAPS; i++)
        taps[i % CONVOLUTION_TAPS * channels + i / CONVOLUTION_TAPS] = stored[i];
    return taps;
}

static void attention_bind(Binder *binder, LayerWeights *layer)
{
    const Backbone *backbone = binder->backbone;
    AttentionWeights *weights = &layer->attention;
    size_t hidden = backbone->hidden;
    size_t queries = backbone->query_heads * backbone->head_width;
    size_t keys = backbone->key_heads * backbone->head_width;
    weights->query = matrix_bind(binder, "self_attn.q_proj.weight", queries << backbone->gated_attention, hidden);
    weights->key = matrix_bind(binder, "self_attn.k_proj.weight", keys, hidden);
    weights->value = matrix_bind(binder, "self_attn.v_proj.weight", keys, hidden);
    layer->mixer_output = matrix_bind(binder, "self_attn.o_proj.weight", hidden, queries);
    if (backbone->architecture != ARCHITECTURE_LLAMA) {
        weights->query_norm = norm_bind(binder, "self_attn.q_norm.weight", backbone->head_width);
        weights->key_norm = norm_bind(binder, "self_attn.k_norm.weight", backbone->head_width);
    }
}

static void delta_bind(Binder *binder, LayerWeights *layer)
{
    const DeltaShape *shape = &binder->backbone->delta;
    DeltaWeights *weights = &layer->delta;
    size_t hidden = binder->backbone->hidden;
    size_t values = shape->value_heads * shape->value_width;
    weights->mixed = matrix_bind(binder, "linear_attn.in_proj_qkv.weight", shape->channels, hidden);
    weights->gate = matrix_bind(binder, "linear_attn.in_proj_z.weight", values, hidden);
    weights->decay = matrix_bind(binder, "linear_attn.in_proj_a.weight", shape->value_heads, hidden);
    weights->strength = matrix_bind(binder, "linear_attn.in_proj_b.weight", shape->value_heads, hidden);
    weights->taps = taps_bind(binder, "linear_attn.conv1d.weight", shape->channels);
    weights->decay_log = vector_bind(binder, "linear_attn.A_log", shape->value_heads);
    weights->decay_bias = vector_bind(binder, "linear_attn.dt_bias", shape->value_heads);
    weights->norm = vector_bind(binder, "linear_attn.norm.weight", shape->value_width); /* this one has no "1 +" */
    layer->mixer_output = matrix_bind(binder, "linear_attn.out_proj.weight", hidden, values);
}

static void layer_bind(Binder *binder, LayerWeights *layer)
{
    size_t hidden = binder->backbone->hidden;
    size_t intermediate = binder->backbone->intermediate;
    layer->mixer_norm.weights = norm_bind(binder, "input_layernorm.weight", hidden);
    if (layer->mixer == MIXER_ATTENTION)
        attention_bind(binder, layer);
    else
        delta_bind(binder, layer);
    layer->mlp_norm.weights = norm_bind(binder, "post_attention_layernorm.weight", hidden);
    layer->gate = matrix_bind(binder, "mlp.gate_proj.weight", intermediate, hidden);
    layer->up = matrix_bind(binder, "mlp.up_proj.weight", intermediate, hidden);
    layer->down = matrix_bind(binder, "mlp.down_proj.weight", hidden, intermediate);
}

static Norm layer_norm_bind(Binder *binder, const char *weights, const char *biases)
{
    Norm norm = {vector_bind(binder, weights, binder->backbone->hidden), NULL};
    norm.biases = vector_bind(binder, biases, binder->backbone->hidden);
    return norm;
}

/* Rows `first` to `first + outputs` of a tensor, as a matrix of their own with its part of the bias. */
static const Tensor *view_make(Binder *binder, const Tensor *tensor, const float *bias, size_t first, size_t outputs)
{
    Tensor *view = binder->failed ? NULL : arena_array(binder->arena, Tensor, 1);
    if (!view) {
        binder->failed = binder->failed || !fail_memory(binder->error);
        return NULL;
    }
    size_t row_bytes = tensor->bytes / tensor->shape[0];
    *view = *tensor;
    view->rank = 2;
    view->shape[0] = outputs;
    view->shape[1] = tensor->elements / tensor->shape[0];
    view->elements = outputs * view->shape[1];
    tensor_place(view, tensor->file, tensor->offset + first * row_bytes, outputs * row_bytes);
    view->bias = bias + first;
    return view;
}

/* `name`.weight with `name`.bias. */
static const Tensor *linear_bind(Binder *binder, const char *name, const size_t shape[TENSOR_MAX_RANK])
{
    char member[64];
    (void)snprintf(member, sizeof member, "%s.weight", name);
    const Tensor *tensor = tensor_bind(binder, member, shape);
    if (tensor && tensor->coding)
        binder->failed =
            !fail(binder->error, DECISOR_ERROR_MODEL, "%s: tensor %s: a quantized vision tower is not supported",
                  tensor->file_name, tensor->name);
    (void)snprintf(member, sizeof member, "%s.bias", name);
    return view_make(binder, tensor, vector_bind(binder, member, shape[0]), 0, shape[0]);
}

static void tower_layer_bind(Binder *binder, LayerWeights *layer)
{
    size_t hidden = binder->backbone->hidden;
    size_t intermediate = binder->backbone->intermediate;
    layer->mixer_norm = layer_norm_bind(binder, "norm1.weight", "norm1.bias");
    const Tensor *fused = linear_bind(binder, "attn.qkv", SHAPE(3 * hidden, hidden));
    const float *bias = fused ? fused->bias : NULL;
    layer->attention.query = view_make(binder, fused, bias, 0, hidden);
    layer->attention.key = view_make(binder, fused, bias, hidden, hidden);
    layer->attention.value = view_make(binder, fused, bias, 2 * hidden, hidden);
    layer->mixer_output = linear_bind(binder, "attn.proj", SHAPE(hidden, hidden));
    layer->mlp_norm = layer_norm_bind(binder, "norm2.weight", "norm2.bias");
    layer->up = linear_bind(binder, "mlp.linear_fc1", SHAPE(intermediate, hidden));
    layer->down = linear_bind(binder, "mlp.linear_fc2", SHAPE(hidden, intermediate));
}

static void tower_bind(Binder *binder, const char *prefix, size_t output_width)
{
    Backbone *tower = binder->backbone;
    TowerEnds *ends = &tower->ends;
    size_t merged = MERGED_PATCHES * tower->hidden;
    (void)snprintf(binder->prefix, sizeof binder->prefix, "%s", prefix);
    ends->patches = linear_bind(binder, "patch_embed.proj", SHAPE(tower->hidden, 3, 2, PATCH_SIDE, PATCH_SIDE));
    ends->positions = values_copy(
        binder, matrix_bind(binder, "pos_embed.weight", ends->position_side * ends->position_side, tower->hidden));
    ends->merger_norm = layer_norm_bind(binder, "merger.norm.weight", "merger.norm.bias");
    ends->merger_in = linear_bind(binder, "merger.linear_fc1", SHAPE(merged, merged));
    ends->merger_out = linear_bind(binder, "merger.linear_fc2", SHAPE(output_width, merged));
    for (size_t i = 0; i < tower->layer_count; i++) {
        (void)snprintf(binder->prefix, sizeof binder->prefix, "%sblocks.%zu.", prefix, i);
        tower_layer_bind(binder, &tower->layers[i]);
    }
}

/* The first of `prefixes` that some tensor has; the list ends with "". */
static const char *prefix_find(const TensorSet *tensors, const char *const *prefixes)
{
    for (; **prefixes; prefixes++)
        for (size_t i = 0; i < tensors->count; i++)
            if (strncmp(tensors->tensors[i].name, *prefixes, strlen(*prefixes)) == 0)
                return *prefixes;
    return "";
}

const char *backbone_prefix(const TensorSet *tensors)
{
    return prefix_find(tensors, (const char *[]){"model.language_model.", "language_model.", "model.", ""});
}

bool backbone_bind(Backbone *backbone, const TensorSet *tensors, Arena *arena, Error *error)
{
    Binder binder = {.backbone = backbone, .tensors = tensors, .arena = arena, .error = error};
    const char *prefix = backbone_prefix(tensors);
    (void)snprintf(binder.prefix, sizeof binder.prefix, "%s", prefix);
    backbone->embeddings = matrix_bind(&binder, "embed_tokens.weight", backbone->vocabulary, backbone->hidden);
    backbone->final_norm = norm_bind(&binder, "norm.weight", backbone->hidden);
    for (size_t i = 0; i < backbone->layer_count; i++) {
        (void)snprintf(binder.prefix, sizeof binder.prefix, "%slayers.%zu.", prefix, i);
        layer_bind(&binder, &backbone->layers[i]);
    }
    prefix = prefix_find(tensors, (const char *[]){"model.visual.", "visual.", ""});
    binder.backbone = backbone->tower = *prefix ? backbone->tower : NULL;
    if (backbone->tower)
        tower_bind(&binder, prefix, backbone->hidden);
    return !binder.failed;
}
