/* A hash table from text to a number, for use while compiling. Its size is fixed, and keys are not copied. */
#ifndef DECISOR_TEXT_TEXT_MAP_H
#define DECISOR_TEXT_TEXT_MAP_H

#include "base/arena.h"
#include "base/utf8.h"

typedef struct {
    struct TextMapSlot *slots;
    uint32_t slot_count;
    uint32_t count;
} TextMap;

/* Makes room for `capacity` keys. */
bool text_map_create(TextMap *map, Arena *arena, size_t capacity, Error *error);

/* Adds the key, or replaces its value. */
bool text_map_set(TextMap *map, Text key, uint32_t value, Error *error);

/* Leaves `*value` alone when the key is absent. */
bool text_map_get(const TextMap *map, Text key, uint32_t *value);

/* How much of a key a message shows, for "%.*s": whole characters, and not too many. */
static inline int quoted_length(Text key)
{
    return (int)utf8_valid_length(key.data, size_min(key.length, 80));
}

#endif
