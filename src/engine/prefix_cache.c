/* Entries are large and so few, and a look-up simply compares against each. */
#include "engine/prefix_cache.h"

#include <stdlib.h>

enum { MAX_ENTRIES = 1024 };

typedef struct PrefixEntry {
    Prefix prefix; /* first, so that a Prefix leads back to its entry */
    size_t bytes;
    struct PrefixEntry *next;
    size_t holders;
    bool is_filled;
    Token tokens[];
} PrefixEntry;

static size_t entry_match(const PrefixEntry *entry, const Token *tokens, size_t count)
{
    size_t length = 0;
    while (length < count && length < entry->prefix.length && entry->tokens[length] == tokens[length])
        length++;
    return tokens_closed(tokens, length);
}

static size_t entry_usable(const PrefixCache *cache, const PrefixEntry *entry, size_t matched)
{
    return cache->backend->is_recurrent && matched < entry->prefix.length ? 0 : matched;
}

PrefixMatch prefix_cache_find(const PrefixCache *cache, const Token *tokens, size_t count)
{
    PrefixMatch match = {0};
    for (PrefixEntry *entry = cache->entries; entry; entry = entry->next) {
        size_t matched = entry_match(entry, tokens, count);
        size_t usable = entry->is_filled ? entry_usable(cache, entry, matched) : 0;
        match.matched = size_max(match.matched, matched);
        if (usable > match.usable) {
            match.prefix = &entry->prefix;
            match.usable = usable;
        }
    }
    return match;
}

static void entry_unlink(PrefixCache *cache, const PrefixEntry *entry)
{
    PrefixEntry **link = &cache->entries;
    while (*link != entry)
        link = &(*link)->next;
    *link = entry->next;
}

static void entry_drop(PrefixCache *cache, PrefixEntry *entry)
{
    entry_unlink(cache, entry);
    cache->used_bytes -= entry->bytes;
    cache->count--;
    cache->backend->prefix_free(cache->backend, cache->precision, &entry->prefix);
    free(entry);
}

static bool oldest_drop(PrefixCache *cache)
{
    PrefixEntry *oldest = NULL;
    for (PrefixEntry *entry = cache->entries; entry; entry = entry->next)
        oldest = entry->holders == 0 ? entry : oldest;
    if (oldest)
        entry_drop(cache, oldest);
    return oldest != NULL;
}

/* Evicts nothing unless that will make enough room. */
static bool room_make(PrefixCache *cache, size_t bytes)
{
    size_t held_bytes = 0;
    for (const PrefixEntry *entry = cache->entries; entry; entry = entry->next)
        held_bytes += entry->holders > 0 ? entry->bytes : 0;
    if (held_bytes + bytes > cache->budget_bytes)
        return false;
    while (cache->used_bytes + bytes > cache->budget_bytes || cache->count == MAX_ENTRIES)
        if (!oldest_drop(cache))
            return false;
    return true;
}

Prefix *prefix_cache_reserve(PrefixCache *cache, const Token *tokens, size_t count)
{
    for (const PrefixEntry *entry = cache->entries; entry; entry = entry->next)
        if (entry_usable(cache, entry, entry_match(entry, tokens, count)) == count)
            return NULL;
    size_t state_bytes = cache->backend->prefix_bytes(cache->backend, cache->precision, count);
    size_t own_bytes = sizeof(PrefixEntry) + count * sizeof(Token);
    bool fits = state_bytes <= cache->budget_bytes && room_make(cache, state_bytes + own_bytes);
    PrefixEntry *entry = fits ? malloc(own_bytes) : NULL;
    if (!entry)
        return NULL;
    *entry = (PrefixEntry){{count, NULL}, state_bytes + own_bytes, .holders = 1};
    while (!cache->backend->prefix_allocate(cache->backend, cache->precision, &entry->prefix)) {
        if (!oldest_drop(cache)) {
            free(entry);
            return NULL;
        }
    }
    memcpy(entry->tokens, tokens, count * sizeof(Token));
    entry->next = cache->entries;
    cache->entries = entry;
    cache->used_bytes += entry->bytes;
    cache->count++;
    return &entry->prefix;
}

void prefix_cache_hold(PrefixCache *cache, Prefix *prefix)
{
    PrefixEntry *entry = (PrefixEntry *)prefix;
    entry->holders++;
    entry_unlink(cache, entry);
    entry->next = cache->entries;
    cache->entries = entry;
}

void prefix_cache_release(PrefixCache *cache, Prefix *prefix, bool is_filled)
{
    PrefixEntry *entry = (PrefixEntry *)prefix;
    entry->holders--;
    entry->is_filled |= is_filled;
    if (!entry->is_filled)
        entry_drop(cache, entry);
}

void prefix_cache_clear(PrefixCache *cache)
{
    while (oldest_drop(cache)) {
    }
}
