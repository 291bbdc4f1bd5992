/* Built-in requests in one batch of their own, outside the scheduler. */
#ifndef DECISOR_ENGINE_SAMPLE_BATCH_H
#define DECISOR_ENGINE_SAMPLE_BATCH_H

#include "engine/batch.h"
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
    Batch batch;
} SampleBatch;

/* Close them even after a failure; closing zeroed ones is harmless. */
bool sample_batch_open(SampleBatch *samples, Batch batch, SampleChoice choice, Error *error);
bool sample_batch_answer(SampleBatch *samples, Progress progress, Error *error);
void sample_batch_close(SampleBatch *samples);

/* The largest difference in a probability between two answers to one row; 1 if either has none. */
double sample_batch_gap(const SampleBatch *left, const SampleBatch *right, size_t row);

#endif
