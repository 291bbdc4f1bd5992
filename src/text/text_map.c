#include "text/text_map.h"

#include "base/decimal.h"
#include "text/tables.h"

typedef struct TextMapSlot {
    Text key; /* no data in an empty slot */
    uint32_t hash;
    uint32_t value;
} TextMapSlot;

/* FNV-1a. */
static uint64_t hash_text(Text text)
{
    uint64_t hash = UINT64_C(0xCBF29CE484222325);
    for (size_t i = 0; i < text.length; i++)
        hash = (hash ^ (uint8_t)text.data[i]) * UINT64_C(0x100000001B3);
    return hash;
}

/* The slot that holds the key, or the empty one where it belongs; NULL when the search gives up. */
static TextMapSlot *find_slot(const TextMap *map, Text key, uint64_t hash)
{
    size_t at = hash_slot(hash, map->slot_count);
    for (int probe = 0; probe < HASH_MAX_PROBES; probe++) {
        TextMapSlot *slot = &map->slots[at];
        if (!slot->key.data || (slot->hash == (uint32_t)hash && text_compare(slot->key, key) == 0))
            return slot;
        at = at + 1 == map->slot_count ? 0 : at + 1;
    }
    return NULL;
}

bool text_map_create(TextMap *map, Arena *arena, size_t capacity, Error *error)
{
    if (capacity > TOKEN_ID_LIMIT)
        return fail(error, DECISOR_ERROR_MODEL, "%s tokens, over the limit of %s", count_text(capacity).text,
                    count_text(TOKEN_ID_LIMIT).text);
    *map = (TextMap){.slot_count = (uint32_t)(2 * capacity + 1)};
    map->slots = arena_array(arena, TextMapSlot, map->slot_count);
    return map->slots || fail_memory(error);
}

bool text_map_set(TextMap *map, Text key, uint32_t value, Error *error)
{
    uint64_t hash = hash_text(key);
    TextMapSlot *slot = find_slot(map, key, hash);
    if (!slot)
        return fail(error, DECISOR_ERROR_MODEL, "over %d tokens collide in the hash table", HASH_MAX_PROBES);
    map->count += !slot->key.data;
    *slot = (TextMapSlot){key, (uint32_t)hash, value};
    return true;
}

bool text_map_get(const TextMap *map, Text key, uint32_t *value)
{
    const TextMapSlot *slot = find_slot(map, key, hash_text(key));
    if (!slot || !slot->key.data)
        return false;
    *value = slot->value;
    return true;
}
