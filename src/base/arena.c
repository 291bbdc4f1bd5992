#include "base/arena.h"

#include <stdlib.h>

enum { CACHE_LINE = 64, SMALLEST_BLOCK = 4096, LARGEST_SHARED_BLOCK = 1 << 20 };

struct ArenaBlock {
    struct ArenaBlock *previous;
};

/* Sanitizers can only see an overrun when every allocation is a block of its own. */
#ifdef __SANITIZE_ADDRESS__
static const bool share_blocks = false;
#else
static const bool share_blocks = true;
#endif

static char *block_add(Arena *arena, size_t bytes)
{
    struct ArenaBlock *block = calloc(1, sizeof *block + CACHE_LINE + bytes);
    if (!block) {
        arena->failed = true;
        return NULL;
    }
    block->previous = arena->blocks;
    arena->blocks = block;
    arena->reserved_bytes += bytes;
    char *start = (char *)(block + 1);
    return start + (-(uintptr_t)start & (CACHE_LINE - 1));
}

void *arena_allocate(Arena *arena, size_t count, size_t item_bytes)
{
    if (item_bytes && count > SIZE_MAX / 4 / item_bytes) {
        arena->failed = true;
        return NULL;
    }
    size_t bytes = round_up(size_max(count * item_bytes, 1), 8);
    size_t padding = bytes >= CACHE_LINE ? -(uintptr_t)arena->next & (CACHE_LINE - 1) : 0;
    if (padding + bytes > arena->free_bytes) {
        size_t block_bytes = size_min(size_max(arena->reserved_bytes, SMALLEST_BLOCK), LARGEST_SHARED_BLOCK);
        if (bytes > block_bytes / 4 || !share_blocks)
            return block_add(arena, bytes);
        char *start = block_add(arena, block_bytes);
        if (!start)
            return NULL;
        arena->next = start;
        arena->free_bytes = block_bytes;
        padding = 0;
    }
    char *start = arena->next + padding;
    arena->next = start + bytes;
    arena->free_bytes -= padding + bytes;
    return start;
}

char *arena_copy(Arena *arena, Text text)
{
    char *copy = arena_allocate(arena, text.length + 1, 1);
    if (copy && text.length)
        memcpy(copy, text.data, text.length);
    return copy;
}

void arena_free(Arena *arena)
{
    while (arena->blocks) {
        struct ArenaBlock *previous = arena->blocks->previous;
        free(arena->blocks);
        arena->blocks = previous;
    }
    *arena = (Arena){0};
}
