/* The tokens are gathered once, wave by wave and run by run, each run behind the three inputs that came before it in
 * its row. So one convolution serves the whole tree, and each wave's operands are views of its result. The recurrence
 * takes a wave at a time, each run from its parent's state. A run is padded to its wave's length with steps that
 * neither decay the state nor write to it. */
#include "backend/ggml/delta.h"

#include <math.h>

typedef struct {
    Node *queries_keys; /* [convolved rows][2 * value_heads][delta_side()] */
    Node *values;       /* [convolved rows][value_heads][delta_side()] */
    Node *decays;       /* [steps][value_heads] */
    Node *betas;
} DeltaOperands;

static void windows_exchange(const GraphBuilder *builder, const PoolLayer *saved)
{
    struct ggml_context *context = builder->context;
    const PassInputs *inputs = builder->inputs;
    Node *rows = builder->tensors->conv_inputs;
    if (inputs->loaded_slots)
        node_store(builder, ggml_get_rows(context, saved->windows, inputs->loaded_slots),
                   node_rows(builder, rows, CONV_WINDOW, CONV_WINDOW * builder->shape->loads));
    if (inputs->saved_slots)
        node_scatter(builder,
                     ggml_reshape_2d(context, ggml_get_rows(context, rows, inputs->window_rows), saved->windows->ne[0],
                                     inputs->saved_slots->ne[0]),
                     saved->windows, inputs->saved_slots);
}

static Node *convolve(const GraphBuilder *builder, size_t layer, Node *mixed)
{
    struct ggml_context *context = builder->context;
    const PassShape *shape = builder->shape;
    Node *rows = builder->tensors->conv_inputs;
    node_store(builder, mixed,
               node_rows(builder, node_columns(builder, rows, 0, (size_t)mixed->ne[0]), conv_first_token(shape),
                         shape->tokens));
    windows_exchange(builder, &builder->device->prefixes.layers[layer]);
    Node *series =
        ggml_cont(context, ggml_transpose(context, ggml_get_rows(context, rows, builder->inputs->conv_rows)));
    return ggml_silu(context, ggml_ssm_conv(context, series, shape->stack->layers[layer].taps));
}

static Node *heads_widen(const GraphBuilder *builder, Node *heads)
{
    int64_t missing = extent(delta_side(&builder->backbone->delta)) - heads->ne[0];
    return missing > 0 ? ggml_pad(builder->context, ggml_cont(builder->context, heads), (int)missing, 0, 0, 0) : heads;
}

/* Both get length 1. The 1e-6 is part of the architecture, and is added to the sum of squares. They are repeated
 * because ggml would pair value heads with key heads cyclically, not in groups. */
static Node *queries_keys_take(const GraphBuilder *builder, Node *convolved)
{
    struct ggml_context *context = builder->context;
    const DeltaShape *shape = &builder->backbone->delta;
    float width = (float)shape->key_width;
    Node *heads = node_heads(builder, convolved, 0, 2 * shape->key_heads, shape->key_width, shape->key_width);
    heads = heads_widen(builder, ggml_scale(context, ggml_rms_norm(context, heads, 1e-6F / width), 1 / sqrtf(width)));
    if (shape->key_heads == shape->value_heads)
        return heads;
    int64_t side = heads->ne[0];
    int64_t count = heads->ne[1] * heads->ne[2];
    Node *repeated = ggml_repeat_4d(context, ggml_reshape_3d(context, heads, side, 1, count), side,
                                    extent(shape->value_heads / shape->key_heads), count, 1);
    return ggml_reshape_3d(context, repeated, side, extent(2 * shape->value_heads), heads->ne[2]);
}

static DeltaOperands operands_add(const GraphBuilder *builder, size_t index, Node *normed, Node *mixed)
{
    struct ggml_context *context = builder->context;
    const DeviceLayer *layer = &builder->shape->stack->layers[index];
    const DeltaShape *shape = &builder->backbone->delta;
    const PassInputs *inputs = builder->inputs;
    Node *convolved = convolve(builder, index, mixed);
    Node *values = node_heads(builder, convolved, 2 * shape->key_heads * shape->key_width, shape->value_heads,
                              shape->value_width, shape->value_width);
    Projected rates = node_linear(builder, &layer->rates, normed);
    Node *decays = ggml_add(context, ggml_get_rows(context, rates.parts[0], inputs->step_tokens), layer->decay_bias);
    Node *betas = ggml_get_rows(context, rates.parts[1], inputs->step_tokens);
    return (DeltaOperands){
        queries_keys_take(builder, convolved), heads_widen(builder, values),
        ggml_mul(context, ggml_mul(context, ggml_softplus(context, decays), inputs->live), layer->decay_rate),
        ggml_mul(context, ggml_sigmoid(context, betas), inputs->live)};
}

/* [runs][length][value_heads][delta_side()], out of the convolved rows' heads from `first_head` on. */
static Node *wave_heads(const GraphBuilder *builder, const Wave *wave, Node *heads, size_t first_head)
{
    return ggml_view_4d(builder->context, heads, heads->ne[0], extent(builder->backbone->delta.value_heads),
                        extent(wave->length), extent(wave->run_count), heads->nb[1], heads->nb[2],
                        (CONV_WINDOW + wave->length) * heads->nb[2],
                        wave_first_row(wave) * heads->nb[2] + first_head * heads->nb[1]);
}

static Node *wave_rates(const GraphBuilder *builder, const Wave *wave, Node *rates)
{
    return ggml_reshape_4d(builder->context,
                           node_rows(builder, rates, wave->first_step, wave->run_count * wave->length), 1, rates->ne[0],
                           extent(wave->length), extent(wave->run_count));
}

/* Gives each step's output. */
static Node *wave_add(const GraphBuilder *builder, DeltaOperands operands, Node *saved_states, size_t index)
{
    struct ggml_context *context = builder->context;
    const PassShape *shape = builder->shape;
    const Wave *wave = &shape->waves[index];
    WaveInputs inputs = builder->inputs->waves[index];
    size_t heads = builder->backbone->delta.value_heads;
    int64_t side = operands.values->ne[0];
    int64_t runs = extent(wave->run_count);
    Node *states = ggml_get_rows(context, wave->depth == 0 ? saved_states : builder->tensors->states, inputs.starts);
    Node *result = ggml_gated_delta_net(
        context, wave_heads(builder, wave, operands.queries_keys, 0),
        wave_heads(builder, wave, operands.queries_keys, heads), wave_heads(builder, wave, operands.values, 0),
        wave_rates(builder, wave, operands.decays), wave_rates(builder, wave, operands.betas),
        ggml_reshape_4d(context, states, side, side, extent(heads), runs), 1);

    /* The result is each step's output, and then each run's last state. */
    size_t steps = wave->run_count * wave->length;
    Node *ends = ggml_view_2d(context, result, states->ne[0], runs, states->nb[1], steps * result->nb[1]);
    if (inputs.saves)
        node_scatter(builder, ends, saved_states, inputs.saves);
    if (wave->depth < shape->waves[shape->wave_count - 1].depth)
        node_store(builder, ends, node_rows(builder, builder->tensors->states, wave->first_slot, wave->run_count));
    return node_rows(builder, result, 0, steps);
}

/* ggml divides the queries by the root of its own side, not of their width. The norm undoes that, but for its epsilon.
 */
Node *delta_add(const GraphBuilder *builder, size_t index, Node *normed)
{
    struct ggml_context *context = builder->context;
    const DeviceLayer *layer = &builder->shape->stack->layers[index];
    const DeltaShape *shape = &builder->backbone->delta;
    Projected projected = node_linear(builder, &layer->mixer_in, normed);
    DeltaOperands operands = operands_add(builder, index, normed, projected.parts[0]);
    Node *outputs = builder->tensors->step_outputs;
    for (size_t i = 0; i < builder->shape->wave_count; i++) {
        Node *steps = wave_add(builder, operands, builder->device->prefixes.layers[index].states, i);
        if (builder->shape->wave_count == 1)
            outputs = steps;
        else
            node_store(builder, steps,
                       node_rows(builder, outputs, builder->shape->waves[i].first_step, (size_t)steps->ne[1]));
    }
    Node *heads = node_heads(builder, ggml_get_rows(context, outputs, builder->inputs->token_steps), 0,
                             shape->value_heads, shape->value_width, delta_side(shape));
    float epsilon = builder->backbone->norm_epsilon * (float)shape->key_width / (float)delta_side(shape);
    heads = node_norm(builder, heads, layer->delta_norm, epsilon);
    return ggml_swiglu_split(context, projected.parts[1],
                             ggml_reshape_2d(context, heads, heads->ne[0] * heads->ne[1], heads->ne[2]));
}
