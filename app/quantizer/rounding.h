#ifndef DECISOR_QUANTIZER_ROUNDING_H
#define DECISOR_QUANTIZER_ROUNDING_H

#include "quantizer/quantizer.h"

/* Without a Gram matrix, rounding is plain and nothing else counts. */
typedef struct {
    const Gram *gram;           /* factored, of the unscaled input */
    const float *column_scales; /* [inputs] */
    const float *row_divisors;  /* [outputs], or NULL */
} RoundingOptions;

/* Quantizes a matrix, and writes it. */
bool matrix_round(const Quantizer *quantizer, const Tensor *matrix, RoundingOptions options, Error *error);

#endif
