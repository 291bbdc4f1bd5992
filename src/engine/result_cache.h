/* Results that were computed before, by a hash of all that they depend on. Used by one thread. */
#ifndef DECISOR_ENGINE_RESULT_CACHE_H
#define DECISOR_ENGINE_RESULT_CACHE_H

#include "base/arena.h"
#include "base/sha256.h"

/* Starts zeroed but for the budget. */
typedef struct {
    size_t budget_bytes;
    size_t used_bytes;
    struct ResultEntry **buckets;
    size_t bucket_count;
    struct ResultEntry *oldest, *newest;
} ResultCache;

/* Copies the key's result, if it is known. */
bool result_cache_get(const ResultCache *cache, const Digest *key, void *result);

/* Remembers a result, if there is memory for it; the oldest make room. */
void result_cache_put(ResultCache *cache, const Digest *key, const void *result, size_t bytes);
void result_cache_free(ResultCache *cache);

#endif
