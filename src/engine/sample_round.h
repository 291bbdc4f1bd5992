/* Built-in requests in one round of their own, outside the scheduler. */
#ifndef DECISOR_ENGINE_SAMPLE_ROUND_H
#define DECISOR_ENGINE_SAMPLE_ROUND_H

#include "engine/round.h"
#include "engine/samples.h"

typedef struct {
    const char *const *texts;
    uint32_t count;
    uint32_t picture_count; /* of the last ones, which show a picture if the model has a tower */
    uint32_t seed;          /* of the pictures */
} SampleChoice;

typedef struct {
    Request requests[SAMPLE_COUNT];
    Job job;
    Round round;
} Samples;

/* Close them even after a failure; closing zeroed ones is harmless. */
bool samples_open(Samples *samples, const Model *model, SampleChoice choice, Precision precision, Error *error);
bool samples_answer(Samples *samples, Progress progress, Error *error);
void samples_close(Samples *samples);

/* The largest difference in a probability between two answers to one row; 1 if either has none. */
double samples_gap(const Samples *left, const Samples *right, size_t row);

#endif
