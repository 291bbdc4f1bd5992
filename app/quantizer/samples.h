/* The user's sample requests: all are checked, and some are chosen to calibrate on and others to measure with. */
#ifndef DECISOR_QUANTIZER_SAMPLES_H
#define DECISOR_QUANTIZER_SAMPLES_H

#include "engine/job.h"

typedef struct {
    const Json *body;
    size_t first_question, question_count; /* those that are asked */
    size_t tokens;
    Digest state, whole;
    double rank; /* the lowest are taken first */
} Sample;

/* Starts zeroed. */
typedef struct {
    Buffer samples; /* of Sample */
    size_t question_count, tokens;
    size_t built_in_count; /* of the samples, those that are not the user's */
} SampleSet;

/* Starts zeroed. No state is in both sets, and neither depends on the order of the file. */
typedef struct {
    SampleSet calibration, check;
    Arena arena;
} Samples;

/* `text` is JSON Lines, or one JSON array or object, from the file `name`; without a name there are only the built-in
 * samples. The model needs no weights. */
bool samples_choose(Samples *samples, const Model *model, const char *name, Text text, bool calibrates, Error *error);
void samples_free(Samples *samples);

static inline size_t sample_set_count(const SampleSet *set)
{
    return set->samples.length / sizeof(Sample);
}

/* A set's requests, tokenized for one model. Starts zeroed. */
typedef struct {
    Request *requests;
    size_t count;
    Job job;
} SampleJob;

bool sample_job_open(SampleJob *job, const Model *model, const SampleSet *set, Error *error);
void sample_job_close(SampleJob *job);

#endif
