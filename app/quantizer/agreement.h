/* How far two models' answers to the same samples are apart. */
#ifndef DECISOR_QUANTIZER_AGREEMENT_H
#define DECISOR_QUANTIZER_AGREEMENT_H

#include "quantizer/quantizer.h"
#include "quantizer/samples.h"

/* A question's change is the largest difference in one of its probabilities. */
typedef struct {
    size_t question_count;
    size_t same_count; /* of questions with the same most likely answer */
    double mean_change, largest_change;
} Agreement;

/* Both run at f32, without keeping their weights in memory. */
bool agreement_measure(Agreement *agreement, const Model *original, const Model *quantized, const SampleSet *samples,
                       ProgressWatch watch, Error *error);

#endif
