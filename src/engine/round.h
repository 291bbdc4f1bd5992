/* One pass of the backend over the rows of some jobs, from choosing their prefixes to writing their answers. */
#ifndef DECISOR_ENGINE_ROUND_H
#define DECISOR_ENGINE_ROUND_H

#include "engine/answer_cache.h"
#include "engine/prefix_cache.h"

typedef struct {
    Job *job; /* NULL once the job is dropped */
    JobRow *row;
    Prefix *held; /* in the cache, for this row and those after it of the same state */
} RoundRow;

/* Starts zeroed but for the first four fields. */
typedef struct Round {
    const Model *model;
    Precision precision;
    PrefixCache *prefixes; /* or NULL */
    AnswerCache *answers;  /* or NULL */

    bool saves_nothing; /* in the prefix cache, this once */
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

/* About how many tokens the job's remaining rows would add to a round. */
size_t round_cost(const Round *round, const Job *job);

/* Takes the job's next rows: all of them, unless they would make the pass too large. If memory runs out, it is
 * round_plan() that fails. */
void round_add(Round *round, Job *job);

/* Makes the plan alone; round_begin() does so too. */
bool round_plan(Round *round, Error *error);
bool round_begin(Round *round, Error *error);

/* Returns true when it was the last step; the rows are then answered. */
bool round_step(Round *round);

/* Forgets a job, so that it can be freed. The pass goes on for the others. */
void round_drop(Round *round, Job *job);

/* Lets go of the jobs and frees the rest, leaving the round as it started. Rows that were not answered are given back.
 */
void round_end(Round *round);

#endif
