#ifndef DECISOR_QUANTIZER_SCALING_H
#define DECISOR_QUANTIZER_SCALING_H

#include "quantizer/quantizer.h"

/* Chooses a scale for each of the projection's inputs: its columns are to be multiplied by it, and the input divided.
 */
bool scales_search(const Quantizer *quantizer, const LinearGroup *linear, const Gram *gram, float *scales,
                   Error *error);

/* Writes the projection's norm divided by the scales, and its float matrices multiplied. The norm is rounded as it is
 * stored, so the scales are changed to what exactly undoes that. */
bool scales_fold(const Quantizer *quantizer, const LinearGroup *linear, float *scales, Error *error);

#endif
