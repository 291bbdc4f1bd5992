/* Results that were computed before, by a hash of all that they depend on. Used by one thread. */
#ifndef DECISOR_ENGINE_MEMO_H
#define DECISOR_ENGINE_MEMO_H

#include "base/arena.h"
#include "base/sha256.h"

/* Starts zeroed but for the budget. */
typedef struct {
    size_t budget_bytes;
    size_t used_bytes;
    struct MemoEntry **buckets;
    size_t bucket_count;
    struct MemoEntry *oldest, *newest;
} Memo;

/* Copies the key's result, if it is known. */
bool memo_recall(const Memo *memo, const Digest *key, void *result);

/* Remembers a result, if there is memory for it; the oldest make room. */
void memo_add(Memo *memo, const Digest *key, const void *result, size_t bytes);
void memo_free(Memo *memo);

#endif
