/* Tells a frame what its plan looks like: positions, masks, and the indices that DeltaNet gathers by. */
#include <math.h>
#include <stdlib.h>

#include "backend/ggml/device.h"

static void whole_send(Node *node, const void *values)
{
    ggml_backend_tensor_set(node, values, 0, ggml_nbytes(node));
}

/* ggml's fourth axis takes the pairs that no section has, and those follow time. */
static void positions_send(const Frame *frame, const Plan *plan, int32_t *positions)
{
    memset(positions, 0, ggml_nbytes(frame->positions));
    for (const Run *run = plan->runs; !plan->places && run < plan->runs + plan->run_count; run++)
        for (size_t i = 0; i < run->count; i++)
            positions[run->first + i] = (int32_t)(run->position + i);
    for (size_t axis = 0; plan->places && axis < ROPE_AXES; axis++)
        for (size_t t = 0; t < plan->token_count; t++)
            positions[axis * frame->shape.tokens + t] = (int32_t)plan->places[t].axes[axis % 3];
    whole_send(frame->positions, positions);
}

static void reads_send(const Frame *frame, const Plan *plan, int32_t *reads)
{
    size_t count = 0;
    for (size_t t = 0; t < plan->token_count; t++)
        if (token_is_read(plan->tokens[t]))
            reads[count++] = (int32_t)t;
    ggml_backend_tensor_set(frame->reads, reads, 0, count * sizeof *reads);
}

static void mask_send(Node *node, const Arrangement *arrangement, Block block, ggml_fp16_t *mask)
{
    ggml_fp16_t unseen = ggml_fp32_to_fp16(-INFINITY);
    const uint32_t *from = arrangement->from + block.first_key;
    const uint32_t *to = arrangement->to + block.first_key;
    for (size_t i = 0; i < block.count; i++) {
        uint32_t token = (uint32_t)(block.first + i);
        for (size_t key = 0; key < block.key_count; key++)
            mask[i * block.key_count + key] = token - from[key] < to[key] - from[key] ? 0 : unseen;
    }
    whole_send(node, mask);
}

static void wave_send(WaveInputs inputs, const Arrangement *arrangement, Wave wave, int32_t *indices)
{
    const size_t *runs = arrangement->runs_by_slot + wave.first_slot - arrangement->shape.origins;
    for (size_t i = 0; i < wave.run_count; i++) {
        const Run *run = &arrangement->plan->runs[runs[i]];
        for (size_t t = 0; t < wave.length; t++)
            indices[i * wave.length + t] = (int32_t)(t < run->count ? run->first + t : arrangement->plan->token_count);
    }
    whole_send(inputs.tokens, indices);
    for (size_t i = 0; i < wave.run_count; i++) {
        const Branch *branch = &arrangement->branches[runs[i]];
        indices[i] =
            (int32_t)(branch->parent == SIZE_MAX ? branch->origin : arrangement->branches[branch->parent].slot);
    }
    whole_send(inputs.starts, indices);
}

static void recurrence_send(const Frame *frame, const Arrangement *arrangement, void *room)
{
    size_t count = arrangement->plan->token_count;
    for (size_t t = 0; t < count; t++)
        ((float *)room)[t] = 1;
    ggml_backend_tensor_set(frame->live, room, 0, count * sizeof(float));
    for (size_t n = 0; n < WINDOW; n++)
        ggml_backend_tensor_set(frame->history[n], arrangement->history[n], 0, count * sizeof(int32_t));
    for (size_t i = 0; i < frame->shape.wave_count; i++)
        wave_send(frame->waves[i], arrangement, frame->shape.waves[i], room);
}

bool inputs_send(const Frame *frame, const Arrangement *arrangement, Error *error)
{
    const Shape *shape = &frame->shape;
    size_t bytes = ggml_nbytes(frame->positions);
    for (size_t i = 0; i < shape->block_count; i++)
        bytes = size_max(bytes, ggml_nbytes(frame->masks[i]));
    for (size_t i = 0; i < shape->wave_count; i++)
        bytes = size_max(bytes, ggml_nbytes(frame->waves[i].tokens));
    void *room = malloc(bytes);
    if (!room)
        return fail_memory(error);
    positions_send(frame, arrangement->plan, room);
    reads_send(frame, arrangement->plan, room);
    for (size_t i = 0; i < shape->block_count; i++)
        mask_send(frame->masks[i], arrangement, shape->blocks[i], room);
    if (shape->wave_count > 0)
        recurrence_send(frame, arrangement, room);
    free(room);
    return true;
}
