/* Gated DeltaNet over a prefix tree. The convolution gathers each token's own ancestors, so it knows nothing of runs.
 * The recurrence takes a wave of runs at a time, each from its parent's state. A run is padded to its wave's length
 * with a token that neither decays the state nor writes to it. */
#include <math.h>

#include "backend/ggml/device.h"

enum { QUERIES, KEYS, VALUES, DECAYS, STRENGTHS, OPERANDS };

static Node *convolve(const Builder *builder, const DeviceLayer *layer, Node *mixed)
{
    struct ggml_context *context = builder->context;
    const Frame *frame = builder->frame;
    node_store(builder, mixed, node_rows(builder, frame->inputs, frame->shape.origins * WINDOW, frame->shape.tokens));
    Node *sum = ggml_mul(context, mixed, layer->taps[WINDOW]);
    for (size_t n = 0; n < WINDOW; n++)
        sum = ggml_add(context, sum,
                       ggml_mul(context, ggml_get_rows(context, frame->inputs, frame->history[n]), layer->taps[n]));
    return ggml_silu(context, sum);
}

/* [tokens][heads][width] out of each row's channels, from `channel` on and `stride` apart. */
static Node *heads_take(const Builder *builder, Node *rows, size_t channel, size_t heads, size_t width, size_t stride)
{
    return ggml_cont(builder->context, ggml_view_3d(builder->context, rows, extent(width), extent(heads), rows->ne[1],
                                                    stride * sizeof(float), rows->nb[1], channel * sizeof(float)));
}

/* As [tokens][value_heads * delta_side()]. ggml would pair value heads with key heads in turns, not in groups. */
static Node *heads_spread(const Builder *builder, Node *heads)
{
    struct ggml_context *context = builder->context;
    const DeltaShape *shape = &builder->backbone->delta;
    int64_t side = extent(delta_side(shape));
    int64_t count = heads->ne[1];
    int64_t tokens = heads->ne[2];
    if (heads->ne[0] < side)
        heads = ggml_pad(context, heads, (int)(side - heads->ne[0]), 0, 0, 0);
    if (count < extent(shape->value_heads))
        heads = ggml_repeat_4d(context, ggml_reshape_3d(context, heads, side, 1, count * tokens), side,
                               extent(shape->value_heads) / count, count * tokens, 1);
    return ggml_reshape_2d(context, heads, side * extent(shape->value_heads), tokens);
}

/* The 1e-6 is part of the architecture, and is added to the sum of squares. */
static Node *keys_take(const Builder *builder, Node *rows, size_t channel, float length)
{
    const DeltaShape *shape = &builder->backbone->delta;
    float width = (float)shape->key_width;
    Node *heads = heads_take(builder, rows, channel, shape->key_heads, shape->key_width, shape->key_width);
    heads = ggml_scale(builder->context, ggml_rms_norm(builder->context, heads, 1e-6F / width), length / sqrtf(width));
    return heads_spread(builder, heads);
}

/* ggml divides the queries by the root of its own side. */
static void operands_make(const Builder *builder, const DeviceLayer *layer, Node *normed, Node *operands[OPERANDS])
{
    struct ggml_context *context = builder->context;
    const DeltaShape *shape = &builder->backbone->delta;
    size_t keys = shape->key_heads * shape->key_width;
    Node *rows = convolve(builder, layer, node_project(builder, layer->mixed, normed));
    operands[QUERIES] = keys_take(builder, rows, 0, sqrtf((float)delta_side(shape) / (float)shape->key_width));
    operands[KEYS] = keys_take(builder, rows, keys, 1);
    operands[VALUES] = heads_spread(
        builder, heads_take(builder, rows, 2 * keys, shape->value_heads, shape->value_width, shape->value_width));
    Node *decays =
        ggml_softplus(context, ggml_add(context, node_project(builder, layer->decay, normed), layer->decay_bias));
    operands[DECAYS] = ggml_mul(context, ggml_mul(context, decays, layer->decay_rate), builder->frame->live);
    operands[STRENGTHS] =
        ggml_mul(context, ggml_sigmoid(context, node_project(builder, layer->strength, normed)), builder->frame->live);
}

static void wave_add(const Builder *builder, Node *const operands[OPERANDS], size_t index)
{
    struct ggml_context *context = builder->context;
    const Frame *frame = builder->frame;
    Wave wave = frame->shape.waves[index];
    WaveInputs inputs = frame->waves[index];
    int64_t heads = extent(builder->backbone->delta.value_heads);
    int64_t runs = extent(wave.run_count);
    Node *taken[OPERANDS];
    for (size_t i = 0; i < OPERANDS; i++)
        taken[i] = ggml_reshape_4d(context, ggml_get_rows(context, operands[i], inputs.tokens),
                                   operands[i]->ne[0] / heads, heads, extent(wave.length), runs);
    Node *states = ggml_get_rows(context, frame->states, inputs.starts);
#if GGML_MAJOR >= 1
    int64_t side = taken[VALUES]->ne[0];
    Node *result = ggml_gated_delta_net(context, taken[QUERIES], taken[KEYS], taken[VALUES], taken[DECAYS],
                                        taken[STRENGTHS], ggml_reshape_4d(context, states, side, side, heads, runs), 1);
#else
    Node *result = ggml_gated_delta_net(context, taken[QUERIES], taken[KEYS], taken[VALUES], taken[DECAYS],
                                        taken[STRENGTHS], ggml_reshape_3d(context, states, states->ne[0], 1, runs));
#endif
    /* The result is each step's output, and then each run's last state. */
    size_t steps = wave.run_count * wave.length;
    ggml_build_forward_expand(
        builder->graph, ggml_set_rows(context, frame->recalled, node_rows(builder, result, 0, steps), inputs.tokens));
    if (frame->shape.is_stepwise || index + 1 < frame->shape.wave_count)
        node_store(builder, ggml_view_2d(context, result, states->ne[0], runs, states->nb[1], steps * result->nb[1]),
                   node_rows(builder, frame->states, wave.first_slot, wave.run_count));
}

Node *delta_mix(const Builder *builder, const DeviceLayer *layer, Node *normed)
{
    struct ggml_context *context = builder->context;
    const DeltaShape *shape = &builder->backbone->delta;
    Node *operands[OPERANDS];
    operands_make(builder, layer, normed, operands);
    for (size_t i = 0; i < builder->frame->shape.wave_count; i++)
        wave_add(builder, operands, i);
    Node *gates = node_project(builder, layer->delta_gate, normed);
    Node *heads =
        heads_take(builder, builder->frame->recalled, 0, shape->value_heads, shape->value_width, delta_side(shape));
    heads = ggml_reshape(context, node_norm(builder, heads, layer->delta_norm), gates);
    return ggml_swiglu_split(context, gates, heads);
}
