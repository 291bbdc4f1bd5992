/* How far two models' answers to the same samples are apart. */
#ifndef DECISOR_QUANTIZE_AGREEMENT_H
#define DECISOR_QUANTIZE_AGREEMENT_H

#include "quantize/samples.h"
#include "quantize/workshop.h"

/* A question's change is the largest difference in one of its probabilities. */
typedef struct {
    size_t question_count;
    size_t same_count; /* of questions with the same most likely answer */
    double mean_change, largest_change;
} Agreement;

/* Both run at f32, without keeping their weights in memory. */
bool agreement_measure(Agreement *agreement, const Model *original, const Model *quantized, const SampleSet *samples,
                       Watch watch, Error *error);

#endif
