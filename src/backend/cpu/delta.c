/* Gated DeltaNet, token by token: unlike the chunked form, that gives the same bits wherever a row is cut.
 *
 * Each value head keeps its own copy of the convolution's last inputs, so heads share nothing, and one thread takes a
 * head through the whole block. A head's state is S, then the window: [3][queries, keys, values]. */
#include "backend/cpu/delta.h"

#include <math.h>

#include "backend/cpu/matmul.h"

enum { WINDOW = CONVOLUTION_TAPS - 1, SEGMENTS = 3 };

/* The queries, keys or values of one head. */
typedef struct {
    size_t channel; /* where they start among the projected channels */
    size_t width;
    float *window; /* [WINDOW][width] */
    float *output; /* [DELTA_TOKENS][output_stride] */
    size_t output_stride;
} DeltaSegment;

typedef struct {
    const CpuPass *pass;
    const CpuLayer *layer;
    const Block *block;
} DeltaJob;

typedef struct {
    const Cpu *cpu;
    const CpuLayer *layer;
    size_t index;
    float *state;
    DeltaSegment segments[SEGMENTS];
} DeltaHead;

static size_t matrix_floats(const DeltaShape *shape)
{
    return shape->key_width * round_up(shape->value_width, STATE_STEP);
}

size_t delta_head_floats(const DeltaShape *shape)
{
    return matrix_floats(shape) + round_up(WINDOW * (2 * shape->key_width + shape->value_width), 16);
}

static DeltaHead head_describe(const DeltaJob *job, size_t index, const ThreadWorkspace *workspace)
{
    const DeltaShape *shape = &job->pass->cpu->backbone->delta;
    size_t keys = shape->key_width;
    size_t key_channel = index / (shape->value_heads / shape->key_heads) * keys;
    float *state = job->pass->delta_states + index * delta_head_floats(shape);
    float *window = state + matrix_floats(shape);
    return (DeltaHead){
        job->pass->cpu,
        job->layer,
        index,
        state,
        {{key_channel, keys, window, workspace->delta_queries, keys},
         {shape->key_heads * keys + key_channel, keys, window + WINDOW * keys, workspace->delta_keys, keys},
         {2 * shape->key_heads * keys + index * shape->value_width, shape->value_width, window + WINDOW * keys * 2,
          workspace->delta_values, round_up(shape->value_width, STATE_STEP)}}};
}

/* Input `index` of the window followed by the projected rows from `row` on. */
static const float *segment_input(const DeltaHead *head, const DeltaSegment *segment, size_t row, size_t index)
{
    return index < WINDOW ? segment->window + index * segment->width
                          : row_at(head->cpu->projected, row + index - WINDOW) + segment->channel;
}

static void segment_convolve(const DeltaHead *head, const DeltaSegment *segment, size_t row, size_t count)
{
    for (size_t t = 0; t < count; t++) {
        const float *inputs[CONVOLUTION_TAPS];
        float *output = segment->output + t * segment->output_stride;
        size_t ahead = size_min(row + t + ROWS_AHEAD, BLOCK_TOKENS - 1);
        floats_prefetch(row_at(head->cpu->projected, ahead) + segment->channel, segment->width);
        for (size_t n = 0; n < CONVOLUTION_TAPS; n++)
            inputs[n] = segment_input(head, segment, row, t + n);
        head->cpu->kernels.convolve(output, inputs, head->layer->weights->delta.taps + segment->channel,
                                    head->cpu->backbone->delta.channels, segment->width);
        memset(output + segment->width, 0, (segment->output_stride - segment->width) * sizeof *output);
    }
    for (size_t n = 0; n < WINDOW; n++)
        memcpy(segment->window + n * segment->width, segment_input(head, segment, row, count + n),
               segment->width * sizeof(float));
}

/* The 1e-6 is part of the architecture, and is not the norms' epsilon. */
static void length_set(const Kernels *kernels, float *values, size_t width, float length)
{
    kernels->scale(values, values, length / sqrtf(kernels->sum_squares(values, width) + 1e-6F), NULL, width);
}

static float softplus(float x)
{
    return x > 20 ? x : log1pf(expf(x));
}

static void head_advance(const DeltaHead *head, size_t row, size_t count)
{
    const Cpu *cpu = head->cpu;
    const DeltaShape *shape = &cpu->backbone->delta;
    const DeltaWeights *weights = &head->layer->weights->delta;
    float *queries = head->segments[0].output;
    float *keys = head->segments[1].output;
    const DeltaSegment *values = &head->segments[2];
    for (size_t i = 0; i < SEGMENTS; i++)
        segment_convolve(head, &head->segments[i], row, count);

    size_t column = head->index * shape->value_width;
    size_t gate_column = head->layer->projections[LINEAR_MIXER_IN].starts[1] + column;
    float decays[DELTA_TOKENS];
    float betas[DELTA_TOKENS];
    float decay_rate = expf(weights->decay_log[head->index]);
    for (size_t t = 0; t < count; t++) {
        floats_prefetch(row_at(cpu->projected, row + t) + gate_column, shape->value_width);
        floats_prefetch(row_at(cpu->recalled, row + t) + column, shape->value_width);
        const float *rates = row_at(cpu->rates, row + t) + head->index;
        float exponent = -decay_rate * softplus(rates[0] + weights->decay_bias[head->index]);
        decays[t] = exponent < -50 ? 0 : expf(exponent); /* a state scaled into subnormal numbers would be slow */
        betas[t] = 1 / (1 + expf(-rates[head->layer->rates.starts[1]]));
        length_set(&cpu->kernels, queries + t * shape->key_width, shape->key_width, 1 / sqrtf((float)shape->key_width));
        length_set(&cpu->kernels, keys + t * shape->key_width, shape->key_width, 1);
    }
    cpu->kernels.delta_rule(&(DeltaRule){count, shape->key_width, values->output_stride, queries, keys, values->output,
                                         decays, betas, head->state});

    for (size_t t = 0; t < count; t++) {
        float *output = row_at(cpu->recalled, row + t) + column;
        rms_norm(cpu, output, values->output + t * values->output_stride, weights->norm, shape->value_width);
        cpu->kernels.gate(output, row_at(cpu->projected, row + t) + gate_column, true, shape->value_width);
    }
}

static void head_task(void *context, size_t index, size_t thread)
{
    const DeltaJob *job = context;
    const CpuPass *pass = job->pass;
    const DeltaShape *shape = &pass->cpu->backbone->delta;
    DeltaHead head = head_describe(job, index, &pass->cpu->workspaces[thread]);
    size_t bytes = delta_head_floats(shape) * sizeof(float);
    size_t slot_floats = shape->value_heads * delta_head_floats(shape);
    for (const Piece *piece = job->block->pieces; piece < job->block->pieces + job->block->piece_count; piece++) {
        const Run *run = piece->run;
        if (piece->starts_run && run->is_root && run->prefix)
            memcpy(head.state, prefix_of_layer(pass, run->prefix) + index * bytes, bytes);
        else if (piece->starts_run && run->is_root)
            memset(head.state, 0, bytes);
        else if (piece->starts_run && run->resume_slot != NO_SLOT)
            memcpy(head.state, head.state + (size_t)(1 + run->resume_slot) * slot_floats, bytes);

        for (size_t done = 0; done < piece->count; done += DELTA_TOKENS)
            head_advance(&head, piece->row + done, size_min(DELTA_TOKENS, piece->count - done));

        if (piece->ends_run && run->keep_slot != NO_SLOT)
            memcpy(head.state + (size_t)(1 + run->keep_slot) * slot_floats, head.state, bytes);
        if (piece->ends_run && run->save)
            memcpy(prefix_of_layer(pass, run->save) + index * bytes, head.state, bytes);
    }
}

void delta_forward(CpuPass *pass, CpuLayer *layer, const Block *block)
{
    const Cpu *cpu = pass->cpu;
    project(pass, &layer->projections[LINEAR_MIXER_IN], block->all, block->all.residual, cpu->projected);
    project(pass, &layer->rates, block->all, block->all.residual, cpu->rates);
    pool_run(cpu->pool, cpu->backbone->delta.value_heads, head_task, &(DeltaJob){pass, layer, block});
    block_compact(block, block->all.residual);
    block_compact(block, cpu->recalled);
    project(pass, &layer->projections[LINEAR_MIXER_OUT], block->kept, cpu->recalled, block->kept.residual);
}
