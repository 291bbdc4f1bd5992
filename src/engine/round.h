/* One pass of the backend over the rows of some jobs, from choosing their prefixes to writing their answers. */
#ifndef DECISOR_ENGINE_ROUND_H
#define DECISOR_ENGINE_ROUND_H

#include "engine/job.h"
#include "engine/memo.h"
#include "engine/prefix_cache.h"

typedef struct {
    Job *job; /* NULL once the job is dropped */
    JobRow *row;
    Prefix *held; /* in the cache, for this row and those after it of the same state */
    uint32_t cache_salt;
} RoundRow;

/* What is kept from one request for the next. */
typedef struct {
    PrefixCache prefixes;
    Memo answers;  /* by a row's key */
    Memo pictures; /* the tower's rows, by the pixels' digest and the cache salt */
} Caches;

/* Starts zeroed but for the first three fields. */
typedef struct Round {
    const Model *model;
    Precision precision;
    Caches *caches; /* or NULL */

    bool saves_nothing; /* in the prefix cache, this once */
    bool is_spoilt;     /* a device gave values that are not finite */
    Buffer rows;        /* of RoundRow */
    size_t job_count;

    Arena arena;
    PlanRow *plan_rows;
    Plan plan;
    float *hidden;
    float *scratch;
    Pass *pass;
    double done; /* the share, up to 1 */
} Round;

size_t round_row_count(const Round *round);

/* Answers the job's rows that were answered before. */
void round_recall(const Round *round, Job *job);

/* About how many tokens the job's remaining rows would add to a round. */
size_t round_cost(const Round *round, const Job *job);

/* Takes the job's next rows: all of them, unless they would make the pass too large. If memory runs out, it is
 * round_plan() that fails. A job with media must be alone in its round, whose pass reads and writes the job's pictures.
 */
void round_add(Round *round, Job *job);

/* Makes the plan alone; round_begin() does so too. */
bool round_plan(Round *round, Error *error);
bool round_begin(Round *round, Error *error);

/* Returns true when it was the last step; the rows are then answered, or else their jobs have an error. */
bool round_step(Round *round);

/* Forgets a job, so that it can be freed. The pass goes on for the others. */
void round_drop(Round *round, Job *job);

/* Lets go of the jobs and frees the rest, leaving the round as it started. Rows that were not answered are given back.
 */
void round_end(Round *round);

#endif
