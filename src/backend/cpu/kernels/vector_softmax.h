/* The frame of tiled attention, for any vector width. Include an instruction set's vector_*.h first.
 *
 * Keys are taken a span at a time, and spans start at fixed positions. Each query keeps its largest score so far and
 * its total weight; when the largest grows, what it has summed is scaled down. A key that a query does not see gets a
 * weight of exactly 0, so sharing a tile with later queries changes nothing. */
#ifndef DECISOR_BACKEND_CPU_VECTOR_SOFTMAX_H
#define DECISOR_BACKEND_CPU_VECTOR_SOFTMAX_H

#include "backend/cpu/kernels/vector_math.h"

typedef struct {
    float largest[MAX_QUERIES];
    float total[MAX_QUERIES];
} Softmax;

/* Up to QUERY_TILE queries against the keys of one span that the last of them sees. */
typedef struct {
    size_t first_query, queries;
    size_t first_key, keys;
} ScoreTile;

static const float masked_score = -1e30F;

static inline size_t keys_seen(const AttendJob *job, ScoreTile patch, size_t query)
{
    return size_min(size_max(job->visible[query], patch.first_key) - patch.first_key, patch.keys);
}

static inline void output_scale(const AttendJob *job, size_t query, Vector factor)
{
    float *output = job->outputs + query * job->width;
    for (size_t i = 0, width = job->width; i < width; i += LANES)
        vector_store(output + i, vector_load(output + i) * factor);
}

/* Masks scores `seen` to `padded`, a multiple of two vectors, and raises the query's largest score to cover the rest.
 */
static inline void query_admit(Softmax *softmax, const AttendJob *job, size_t query, float *scores, size_t seen,
                               size_t padded)
{
    Vector masked = vector_of(masked_score);
    for (size_t s = seen / LANES * LANES; s < padded; s += LANES)
        vector_store(scores + s, vector_keep(vector_load(scores + s), size_max(seen, s) - s, masked));
    Vector even = masked;
    Vector odd = masked;
    for (size_t s = 0; s < padded; s += 2 * (size_t)LANES) {
        even = vector_max(even, vector_load(scores + s));
        odd = vector_max(odd, vector_load(scores + s + LANES));
    }
    float largest = vector_reduce_max(vector_max(even, odd));
    if (!(largest > softmax->largest[query]))
        return;
    if (softmax->total[query] != 0) {
        Vector shrink = vector_exp2(vector_of(softmax->largest[query] - largest));
        softmax->total[query] *= shrink[0];
        output_scale(job, query, shrink);
    }
    softmax->largest[query] = largest;
}

/* The patch's scores start the scratch, as [QUERY_TILE][SPAN_KEYS]. */
static inline void softmax_admit(Softmax *softmax, const AttendJob *job, ScoreTile patch, size_t padded)
{
    for (size_t r = 0, query = patch.first_query; r < patch.queries; r++, query++)
        query_admit(softmax, job, query, job->scratch + r * SPAN_KEYS, keys_seen(job, patch, query), padded);
}

/* `add_patch` adds the patch's weighted values to the outputs, and its weights to the totals. */
ALWAYS_INLINE void attend_in_patches(const AttendJob *job, void (*add_patch)(const AttendJob *, Softmax *, ScoreTile))
{
    Softmax softmax;
    for (size_t q = 0; q < job->count; q++) {
        softmax.largest[q] = masked_score;
        softmax.total[q] = 0;
    }
    memset(job->outputs, 0, round_up(job->count, QUERY_TILE) * job->width * sizeof(float));
    for (size_t first_key = 0; first_key < job->visible[job->count - 1]; first_key += SPAN_KEYS) {
        for (size_t first = 0; first < job->count; first += QUERY_TILE) {
            ScoreTile patch = {first, size_min(QUERY_TILE, job->count - first), first_key, SPAN_KEYS};
            patch.keys = keys_seen(job, patch, first + patch.queries - 1);
            if (patch.keys > 0)
                add_patch(job, &softmax, patch);
        }
    }
    for (size_t q = 0; q < job->count; q++)
        output_scale(job, q, vector_of(1 / softmax.total[q]));
}

static inline const char *page_of(const AttendJob *job, size_t position)
{
    return job->pages[position / PAGE_KEYS] + job->head_offset;
}

#endif
