#include "engine/memo.h"

#include <stdlib.h>

enum { BYTES_PER_BUCKET = 512, MAX_BUCKETS = 1 << 20 };

typedef struct MemoEntry {
    Digest key;
    struct MemoEntry *in_bucket;
    struct MemoEntry *newer;
    size_t bytes;
    char result[];
} MemoEntry;

/* The link that points at the key's entry, or at NULL if there is none. */
static MemoEntry **link_find(const Memo *memo, const Digest *key)
{
    size_t hash = 0;
    for (size_t i = 0; i < 8; i++)
        hash = hash * 67 + (uint8_t)key->hex[i];
    MemoEntry **link = &memo->buckets[hash % memo->bucket_count];
    while (*link && strcmp((*link)->key.hex, key->hex) != 0)
        link = &(*link)->in_bucket;
    return link;
}

bool memo_recall(const Memo *memo, const Digest *key, void *result)
{
    const MemoEntry *entry = memo->buckets ? *link_find(memo, key) : NULL;
    if (entry)
        memcpy(result, entry->result, entry->bytes);
    return entry != NULL;
}

static void oldest_drop(Memo *memo)
{
    MemoEntry *entry = memo->oldest;
    *link_find(memo, &entry->key) = entry->in_bucket;
    memo->oldest = entry->newer;
    memo->used_bytes -= sizeof *entry + entry->bytes;
    free(entry);
}

void memo_add(Memo *memo, const Digest *key, const void *result, size_t bytes)
{
    if (!memo->buckets && memo->budget_bytes >= BYTES_PER_BUCKET) {
        memo->bucket_count = size_min(memo->budget_bytes / BYTES_PER_BUCKET, MAX_BUCKETS);
        memo->buckets = calloc(memo->bucket_count, sizeof(MemoEntry *));
        memo->used_bytes = memo->buckets ? memo->bucket_count * sizeof(MemoEntry *) : 0;
    }
    size_t entry_bytes = sizeof(MemoEntry) + bytes;
    if (!memo->buckets || entry_bytes > memo->budget_bytes - memo->bucket_count * sizeof(MemoEntry *) ||
        *link_find(memo, key))
        return;
    while (memo->oldest && memo->used_bytes + entry_bytes > memo->budget_bytes)
        oldest_drop(memo);
    MemoEntry *entry = malloc(entry_bytes);
    if (!entry)
        return;
    *entry = (MemoEntry){.key = *key, .bytes = bytes};
    memcpy(entry->result, result, bytes);
    *link_find(memo, key) = entry;
    *(memo->oldest ? &memo->newest->newer : &memo->oldest) = entry;
    memo->newest = entry;
    memo->used_bytes += entry_bytes;
}

void memo_free(Memo *memo)
{
    while (memo->oldest)
        oldest_drop(memo);
    free(memo->buckets);
    *memo = (Memo){0};
}
