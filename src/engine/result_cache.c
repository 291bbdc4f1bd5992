#include "engine/result_cache.h"

#include <stdlib.h>

enum { BYTES_PER_BUCKET = 512, MAX_BUCKETS = 1 << 20 };

typedef struct ResultEntry {
    Digest key;
    struct ResultEntry *in_bucket;
    struct ResultEntry *newer;
    size_t bytes;
    char result[];
} ResultEntry;

/* The link that points at the key's entry, or at NULL if there is none. */
static ResultEntry **link_find(const ResultCache *result_cache, const Digest *key)
{
    size_t hash = 0;
    for (size_t i = 0; i < 8; i++)
        hash = hash * 67 + (uint8_t)key->hex[i];
    ResultEntry **link = &result_cache->buckets[hash % result_cache->bucket_count];
    while (*link && strcmp((*link)->key.hex, key->hex) != 0)
        link = &(*link)->in_bucket;
    return link;
}

bool result_cache_get(const ResultCache *result_cache, const Digest *key, void *result)
{
    const ResultEntry *entry = result_cache->buckets ? *link_find(result_cache, key) : NULL;
    if (entry)
        memcpy(result, entry->result, entry->bytes);
    return entry != NULL;
}

static void oldest_drop(ResultCache *result_cache)
{
    ResultEntry *entry = result_cache->oldest;
    *link_find(result_cache, &entry->key) = entry->in_bucket;
    result_cache->oldest = entry->newer;
    result_cache->used_bytes -= sizeof *entry + entry->bytes;
    free(entry);
}

void result_cache_put(ResultCache *result_cache, const Digest *key, const void *result, size_t bytes)
{
    if (!result_cache->buckets && result_cache->budget_bytes >= BYTES_PER_BUCKET) {
        result_cache->bucket_count = size_min(result_cache->budget_bytes / BYTES_PER_BUCKET, MAX_BUCKETS);
        result_cache->buckets = calloc(result_cache->bucket_count, sizeof(ResultEntry *));
        result_cache->used_bytes = result_cache->buckets ? result_cache->bucket_count * sizeof(ResultEntry *) : 0;
    }
    size_t entry_bytes = sizeof(ResultEntry) + bytes;
    if (!result_cache->buckets ||
        entry_bytes > result_cache->budget_bytes - result_cache->bucket_count * sizeof(ResultEntry *) ||
        *link_find(result_cache, key))
        return;
    while (result_cache->oldest && result_cache->used_bytes + entry_bytes > result_cache->budget_bytes)
        oldest_drop(result_cache);
    ResultEntry *entry = malloc(entry_bytes);
    if (!entry)
        return;
    *entry = (ResultEntry){.key = *key, .bytes = bytes};
    memcpy(entry->result, result, bytes);
    *link_find(result_cache, key) = entry;
    *(result_cache->oldest ? &result_cache->newest->newer : &result_cache->oldest) = entry;
    result_cache->newest = entry;
    result_cache->used_bytes += entry_bytes;
}

void result_cache_free(ResultCache *result_cache)
{
    while (result_cache->oldest)
        oldest_drop(result_cache);
    free(result_cache->buckets);
    *result_cache = (ResultCache){0};
}
