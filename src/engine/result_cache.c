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
static ResultEntry **link_find(const ResultCache *cache, const Digest *key)
{
    size_t hash = 0;
    for (size_t i = 0; i < 8; i++)
        hash = hash * 67 + (uint8_t)key->hex[i];
    ResultEntry **link = &cache->buckets[hash % cache->bucket_count];
    while (*link && strcmp((*link)->key.hex, key->hex) != 0)
        link = &(*link)->in_bucket;
    return link;
}

bool result_cache_get(const ResultCache *cache, const Digest *key, void *result)
{
    const ResultEntry *entry = cache->buckets ? *link_find(cache, key) : NULL;
    if (entry)
        memcpy(result, entry->result, entry->bytes);
    return entry != NULL;
}

static void oldest_drop(ResultCache *cache)
{
    ResultEntry *entry = cache->oldest;
    *link_find(cache, &entry->key) = entry->in_bucket;
    cache->oldest = entry->newer;
    cache->used_bytes -= sizeof *entry + entry->bytes;
    free(entry);
}

void result_cache_put(ResultCache *cache, const Digest *key, const void *result, size_t bytes)
{
    if (!cache->buckets && cache->budget_bytes >= BYTES_PER_BUCKET) {
        cache->bucket_count = size_min(cache->budget_bytes / BYTES_PER_BUCKET, MAX_BUCKETS);
        cache->buckets = calloc(cache->bucket_count, sizeof(ResultEntry *));
        cache->used_bytes = cache->buckets ? cache->bucket_count * sizeof(ResultEntry *) : 0;
    }
    size_t entry_bytes = sizeof(ResultEntry) + bytes;
    if (!cache->buckets || entry_bytes > cache->budget_bytes - cache->bucket_count * sizeof(ResultEntry *) ||
        *link_find(cache, key))
        return;
    while (cache->oldest && cache->used_bytes + entry_bytes > cache->budget_bytes)
        oldest_drop(cache);
    ResultEntry *entry = malloc(entry_bytes);
    if (!entry)
        return;
    *entry = (ResultEntry){.key = *key, .bytes = bytes};
    memcpy(entry->result, result, bytes);
    *link_find(cache, key) = entry;
    *(cache->oldest ? &cache->newest->newer : &cache->oldest) = entry;
    cache->newest = entry;
    cache->used_bytes += entry_bytes;
}

void result_cache_free(ResultCache *cache)
{
    while (cache->oldest)
        oldest_drop(cache);
    free(cache->buckets);
    *cache = (ResultCache){0};
}
