/* The probabilities of rows that were answered before. Used by one thread. */
#ifndef DECISOR_ENGINE_ANSWER_CACHE_H
#define DECISOR_ENGINE_ANSWER_CACHE_H

#include "engine/job.h"

/* Starts zeroed but for the budget. */
typedef struct {
    size_t budget_bytes;
    size_t used_bytes;
    struct AnswerEntry **buckets;
    size_t bucket_count;
    struct AnswerEntry *oldest, *newest;
} AnswerCache;

/* Sets the key of each of the job's rows, and answers those that are known. */
void answer_cache_fill(const AnswerCache *cache, Job *job);

/* Remembers an answered row, if there is memory for it; the oldest make room. */
void answer_cache_add(AnswerCache *cache, const JobRow *row);
void answer_cache_free(AnswerCache *cache);

#endif
