/* From a plan to a shape, and to where its parts lie in a frame of that shape. */
#include <stdlib.h>

#include "backend/ggml/device.h"

enum {
    BLOCK_TOKENS = 1024, /* bounds the attention scores and the MLP's inner rows */
    KEY_STEP = 256       /* ggml's fastest attention kernels take whole multiples */
};

/* Four sizes to each doubling, so that padding adds at most a quarter. */
static size_t bucket(size_t count)
{
    size_t step = 16;
    while (step * 8 < count)
        step *= 2;
    return round_up(count, step);
}

static size_t origin_find(Arrangement *arrangement, const Run *root)
{
    Shape *shape = &arrangement->shape;
    const Origin *last = &arrangement->origins[shape->origins - 1];
    if (!root->prefix)
        return 0;
    if (last->prefix != root->prefix || last->length != root->position) {
        arrangement->origins[shape->origins++] = (Origin){root->prefix, root->position, shape->known};
        shape->known += root->position;
    }
    return shape->origins - 1;
}

static void branches_link(Arrangement *arrangement)
{
    const Plan *plan = arrangement->plan;
    Branch *branches = arrangement->branches;
    for (size_t i = 0; i < plan->run_count; i++) {
        const Run *run = &plan->runs[i];
        Branch *branch = &branches[i];
        *branch = (Branch){.parent = run->is_root ? SIZE_MAX : i - 1, .end = run->first + run->count};
        while (!run->is_root && plan->runs[branch->parent].position >= run->position)
            branch->parent = branches[branch->parent].parent;
        branch->origin = run->is_root ? origin_find(arrangement, run) : branches[branch->parent].origin;
        branch->depth = run->is_root ? 0 : branches[branch->parent].depth + 1;
        arrangement->shape.is_stepwise |= run->save || branch->origin > 0;
    }
    for (size_t i = plan->run_count; i-- > 0;)
        if (!plan->runs[i].is_root)
            branches[branches[i].parent].end = size_max(branches[branches[i].parent].end, branches[i].end);
}

/* Rows are sorted by where they start, so those of one origin are together. Padding sees itself alone. */
static void sight_mark(Arrangement *arrangement)
{
    const Plan *plan = arrangement->plan;
    size_t known = arrangement->shape.known;
    uint32_t *from = arrangement->from;
    uint32_t *to = arrangement->to;
    for (size_t i = 0; i < plan->run_count; i++) {
        const Run *run = &plan->runs[i];
        const Origin *origin = &arrangement->origins[arrangement->branches[i].origin];
        uint32_t end = (uint32_t)arrangement->branches[i].end;
        for (size_t key = origin->first_key; run->is_root && key < origin->first_key + origin->length; key++) {
            from[key] = to[key] > 0 ? from[key] : (uint32_t)run->first;
            to[key] = end;
        }
        for (size_t t = run->first; t < run->first + run->count; t++) {
            from[known + t] = t > 0 && plan->tokens[t - 1] & TOKEN_OPEN ? from[known + t - 1] : (uint32_t)t;
            to[known + t] = end;
        }
    }
    for (size_t t = plan->token_count; t < arrangement->shape.tokens; t++) {
        from[known + t] = (uint32_t)t;
        to[known + t] = (uint32_t)t + 1;
    }
}

static bool blocks_cut(Shape *shape, Arena *arena)
{
    shape->block_count = divide_up(shape->tokens, BLOCK_TOKENS);
    shape->blocks = arena_array(arena, Block, shape->block_count);
    for (size_t i = 0; shape->blocks && i < shape->block_count; i++)
        shape->blocks[i] =
            (Block){i * BLOCK_TOKENS, size_min(BLOCK_TOKENS, shape->tokens - i * BLOCK_TOKENS), 0, shape->keys};
    return shape->blocks != NULL;
}

static void block_narrow(Block *block, const Arrangement *arrangement)
{
    size_t first = SIZE_MAX;
    size_t end = 0;
    for (size_t key = 0; key < arrangement->shape.keys; key++) {
        if (arrangement->from[key] < block->first + block->count && arrangement->to[key] > block->first) {
            first = size_min(first, key);
            end = key + 1;
        }
    }
    block->first_key = first / KEY_STEP * KEY_STEP;
    block->key_count = round_up(end, KEY_STEP) - block->first_key;
}

/* A run's wave, and then its index. */
static uint64_t wave_key(const Arrangement *arrangement, size_t run)
{
    uint64_t doublings = 0;
    while (UINT64_C(32) << doublings < arrangement->plan->runs[run].count)
        doublings++;
    return ((uint64_t)arrangement->branches[run].depth << 5 | doublings) << 32 | run;
}

static int key_order(const void *left, const void *right)
{
    return (*(const uint64_t *)left > *(const uint64_t *)right) - (*(const uint64_t *)left < *(const uint64_t *)right);
}

static bool waves_form(Arrangement *arrangement, Arena *arena)
{
    const Plan *plan = arrangement->plan;
    Shape *shape = &arrangement->shape;
    uint64_t *keys = arena_array(arena, uint64_t, plan->run_count);
    shape->waves = arena_array(arena, Wave, plan->run_count);
    arrangement->runs_by_slot = arena_array(arena, size_t, plan->run_count);
    if (arena->failed)
        return false;
    for (size_t i = 0; i < plan->run_count; i++)
        keys[i] = wave_key(arrangement, i);
    qsort(keys, plan->run_count, sizeof *keys, key_order);
    shape->slots = shape->origins;
    for (size_t i = 0; i < plan->run_count; i++) {
        size_t run = arrangement->runs_by_slot[i] = (uint32_t)keys[i];
        if (i == 0 || keys[i] >> 32 != keys[i - 1] >> 32)
            shape->waves[shape->wave_count++].first_slot = shape->slots;
        Wave *wave = &shape->waves[shape->wave_count - 1];
        wave->length = size_max(wave->length, bucket(plan->runs[run].count));
        wave->run_count++;
        arrangement->branches[run].slot = shape->slots++;
    }
    return true;
}

static bool history_trace(Arrangement *arrangement, Arena *arena)
{
    const Plan *plan = arrangement->plan;
    int32_t **history = arrangement->history;
    size_t base = arrangement->shape.origins * WINDOW;
    for (size_t n = 0; n < WINDOW; n++)
        history[n] = arena_array(arena, int32_t, plan->token_count);
    for (size_t i = 0; !arena->failed && i < plan->run_count; i++) {
        const Run *run = &plan->runs[i];
        const Branch *branch = &arrangement->branches[i];
        size_t last = run->is_root ? (branch->origin + 1) * WINDOW - 1
                                   : base + plan->runs[branch->parent].first + plan->runs[branch->parent].count - 1;
        for (size_t t = run->first; t < run->first + run->count; last = base + t++) {
            for (size_t n = 0; n + 1 < WINDOW; n++)
                history[n][t] = last < base ? (int32_t)(last + n + 1 - WINDOW) : history[n + 1][last - base];
            history[WINDOW - 1][t] = (int32_t)last;
        }
    }
    return !arena->failed;
}

bool plan_arrange(Arrangement *arrangement, const Device *device, const Plan *plan, Arena *arena, Error *error)
{
    bool is_recurrent = device->interface.is_recurrent;
    size_t tokens = plan->token_count + is_recurrent; /* waves are padded with a token that is not live */
    *arrangement = (Arrangement){.shape = {.stack = &device->text,
                                           .layer_count = device->text.layer_count,
                                           .tokens = tokens > BLOCK_TOKENS ? round_up(tokens, 64) : bucket(tokens),
                                           .reads = bucket(plan->read_count),
                                           .origins = 1,
                                           .has_places = plan->places != NULL,
                                           .is_stepwise = tokens > BLOCK_TOKENS},
                                 .plan = plan};
    Shape *shape = &arrangement->shape;
    arrangement->origins = arena_array(arena, Origin, 1 + plan->run_count);
    arrangement->branches = arena_array(arena, Branch, plan->run_count);
    if (arena->failed)
        return fail_memory(error);
    branches_link(arrangement);
    shape->known = bucket(shape->known);
    shape->keys = round_up(shape->known + shape->tokens, KEY_STEP);
    arrangement->from = arena_array(arena, uint32_t, shape->keys);
    arrangement->to = arena_array(arena, uint32_t, shape->keys);
    if (arena->failed || !blocks_cut(shape, arena))
        return fail_memory(error);
    sight_mark(arrangement);
    for (size_t i = 0; shape->block_count > 1 && i < shape->block_count; i++)
        block_narrow(&shape->blocks[i], arrangement);
    return !is_recurrent || (waves_form(arrangement, arena) && history_trace(arrangement, arena)) || fail_memory(error);
}

/* Nothing is padded, so all patches see all keys and need no mask. */
bool picture_arrange(Shape *shape, const Device *device, size_t patches, Arena *arena, Error *error)
{
    *shape = (Shape){.stack = &device->tower,
                     .layer_count = device->tower.layer_count,
                     .tokens = patches,
                     .reads = patches / MERGED_PATCHES,
                     .keys = patches,
                     .has_places = true};
    return blocks_cut(shape, arena) || fail_memory(error);
}
