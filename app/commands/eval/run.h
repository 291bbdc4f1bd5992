/* One set of answers to labelled rows: a model's, or those of a saved run. */
#ifndef DECISOR_COMMANDS_EVAL_RUN_H
#define DECISOR_COMMANDS_EVAL_RUN_H

#include "commands/eval/labelled.h"

/* Starts zeroed. */
typedef struct {
    const char *name, *precision, *weights_sha256; /* the last two are "" for a saved run */
    double **probabilities;                        /* by item; NULL where it was not answered */
    double *seconds;                               /* by example; 0 where it was not timed */
    Arena arena;
} EvalRun;

/* One request at a time, so that each one's time is its own. A row that the model refuses stays unanswered. */
bool run_model(EvalRun *run, const LabelledSet *labelled, const char *name, const decisor_options *options,
               Error *error);

/* From batch's JSON Lines, by id. */
bool run_load(EvalRun *run, const LabelledSet *labelled, const char *path, Error *error);

#endif
