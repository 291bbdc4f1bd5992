/* Memory that is freed all at once: a parsed document, a model's description, a pass's working state. */
#ifndef DECISOR_BASE_ARENA_H
#define DECISOR_BASE_ARENA_H

#include "base/buffer.h"

/* Starts zeroed. `failed` is set, and stays set, when an allocation fails; so a run of them can be checked once. */
typedef struct {
    struct ArenaBlock *blocks;
    char *next;
    size_t free_bytes;
    size_t reserved_bytes;
    bool failed;
} Arena;

/* `count` zeroed items, aligned to 8 bytes, or to 64 when they fill 64 bytes or more. NULL only when memory runs out.
 */
void *arena_allocate(Arena *arena, size_t count, size_t item_bytes);
#define arena_array(arena, Type, count) ((Type *)arena_allocate(arena, count, sizeof(Type)))

/* A copy followed by a NUL. */
char *arena_copy(Arena *arena, Text text);
void arena_free(Arena *arena);

static inline size_t round_up(size_t value, size_t step)
{
    return (value + step - 1) / step * step;
}

static inline size_t divide_up(size_t value, size_t step)
{
    return (value + step - 1) / step;
}

static inline size_t size_min(size_t left, size_t right)
{
    return left < right ? left : right;
}

static inline size_t size_max(size_t left, size_t right)
{
    return left > right ? left : right;
}

#endif
