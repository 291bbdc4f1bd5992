/* One pass of the backend over the rows of some jobs, from choosing their prefixes to writing their answers. */
#ifndef DECISOR_ENGINE_BATCH_H
#define DECISOR_ENGINE_BATCH_H

#include "engine/job.h"
#include "engine/prefix_cache.h"
#include "engine/result_cache.h"

typedef struct {
    Job *job; /* NULL once the job is dropped */
    JobRow *row;
    Prefix *held; /* in the cache, for this row and those after it of the same state */
    uint32_t cache_salt;
} BatchRow;

/* What is kept from one request for the next. */
typedef struct {
    PrefixCache prefixes;
    ResultCache answers;  /* by a row's key */
    ResultCache pictures; /* the tower's rows, by the pixels' digest and the cache salt */
} Caches;

typedef struct Batch {
    /* Set by batch_of(), and open to change until the batch has rows. */
    const Model *model;
    Backend *backend;
    PassOptions options;
    Caches *caches; /* or NULL */
    bool shares;
    size_t depth, vision_depth; /* as in a plan; only without caches */

    /* batch_end() zeroes all from here on. */
    bool saves_nothing; /* in the prefix cache, this once */
    bool is_sound;      /* its pass has finished, and no overflow has spread */
    Buffer rows;        /* of BatchRow */
    size_t job_count;

    Arena arena;
    PlanRow *plan_rows;
    Plan plan;
    float *hidden;
    float *scratch;
    Pass *pass;
} Batch;

Batch batch_of(const Model *model, Precision precision, Caches *caches);
size_t batch_row_count(const Batch *batch);

/* Answers the job's rows that were answered before. */
void batch_answer_from_cache(const Batch *batch, Job *job);

/* About how many tokens the job's remaining rows would add to a batch. */
size_t batch_cost(const Batch *batch, const Job *job);

/* Takes the job's next rows: all of them, unless they would make the pass too large. If memory runs out, it is
 * batch_plan() that fails. A job with media must be alone in its batch, whose pass reads and writes the job's pictures.
 */
void batch_add(Batch *batch, Job *job);

/* Takes all of them, however many: for a batch outside the scheduler. */
void batch_add_all(Batch *batch, Job *job);

/* Makes the plan alone; batch_begin() does so too. */
bool batch_plan(Batch *batch, Error *error);
bool batch_begin(Batch *batch, Error *error);

/* After STEP_DONE the rows are answered; after STEP_FAILED their jobs have the error. */
StepStatus batch_step(Batch *batch);

/* Forgets a job, so that it can be freed. The pass goes on for the others. */
void batch_drop(Batch *batch, Job *job);

/* Lets go of the jobs and frees the rest, leaving the batch as it started. Rows that were not answered are given back.
 */
void batch_end(Batch *batch);

#endif
