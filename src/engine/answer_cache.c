#include "engine/answer_cache.h"

#include <stdlib.h>

enum { BYTES_PER_BUCKET = 512, MAX_BUCKETS = 1 << 20 };

typedef struct AnswerEntry {
    Digest key;
    struct AnswerEntry *in_bucket;
    struct AnswerEntry *newer;
    size_t bytes;
    double probabilities[];
} AnswerEntry;

/* The link that points at the key's entry, or at NULL if there is none. */
static AnswerEntry **link_find(const AnswerCache *cache, const Digest *key)
{
    size_t hash = 0;
    for (size_t i = 0; i < 8; i++)
        hash = hash * 67 + (uint8_t)key->hex[i];
    AnswerEntry **link = &cache->buckets[hash % cache->bucket_count];
    while (*link && strcmp((*link)->key.hex, key->hex) != 0)
        link = &(*link)->in_bucket;
    return link;
}

void answer_cache_fill(const AnswerCache *cache, Job *job)
{
    Digest parts[3] = {{""}, {""}, {""}};
    for (size_t i = 0; cache->budget_bytes > 0 && i < job->row_count; i++) {
        JobRow *row = &job->rows[i];
        const TokenRow *tokens = &row->tokens;
        Question *question = row->question;
        if (i == 0 || tokens->shared != row[-1].tokens.shared)
            parts[0] = sha256_of(tokens->shared, tokens->shared_count * sizeof(Token));
        parts[1] = sha256_of(tokens->own, (tokens->length - tokens->shared_count) * sizeof(Token));
        /* A description can imitate further options, so the tokens alone do not say how they are read. */
        parts[2] = (Digest){{(char)question->type, (char)question->option_count, (char)question->true_first}};
        row->key = sha256_of(parts, sizeof parts);

        const AnswerEntry *entry = cache->buckets ? *link_find(cache, &row->key) : NULL;
        if (entry)
            memcpy(question->probabilities, entry->probabilities, question->option_count * sizeof(double));
        row->is_answered = entry != NULL;
    }
}

static void oldest_drop(AnswerCache *cache)
{
    AnswerEntry *entry = cache->oldest;
    *link_find(cache, &entry->key) = entry->in_bucket;
    cache->oldest = entry->newer;
    cache->used_bytes -= entry->bytes;
    free(entry);
}

void answer_cache_add(AnswerCache *cache, const JobRow *row)
{
    if (!cache->buckets && cache->budget_bytes >= BYTES_PER_BUCKET) {
        cache->bucket_count = size_min(cache->budget_bytes / BYTES_PER_BUCKET, MAX_BUCKETS);
        cache->buckets = calloc(cache->bucket_count, sizeof(AnswerEntry *));
        cache->used_bytes = cache->buckets ? cache->bucket_count * sizeof(AnswerEntry *) : 0;
    }
    if (!cache->buckets || *link_find(cache, &row->key))
        return;
    size_t probability_bytes = row->question->option_count * sizeof(double);
    size_t bytes = sizeof(AnswerEntry) + probability_bytes;
    while (cache->oldest && cache->used_bytes + bytes > cache->budget_bytes)
        oldest_drop(cache);
    AnswerEntry *entry = malloc(bytes);
    if (!entry)
        return;
    *entry = (AnswerEntry){.key = row->key, .bytes = bytes};
    memcpy(entry->probabilities, row->question->probabilities, probability_bytes);
    *link_find(cache, &row->key) = entry;
    *(cache->oldest ? &cache->newest->newer : &cache->oldest) = entry;
    cache->newest = entry;
    cache->used_bytes += bytes;
}

void answer_cache_free(AnswerCache *cache)
{
    while (cache->oldest)
        oldest_drop(cache);
    free(cache->buckets);
    *cache = (AnswerCache){0};
}
