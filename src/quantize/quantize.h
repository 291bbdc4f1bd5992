/* Writes a float model again as a compressed-tensors package with 4-bit weights. */
#ifndef DECISOR_QUANTIZE_QUANTIZE_H
#define DECISOR_QUANTIZE_QUANTIZE_H

#include "quantize/agreement.h"

typedef enum { METHOD_AWQ, METHOD_RTN } Method;

typedef struct {
    const char *model; /* or NULL for the default */
    decisor_options options;
    const char *folder;
    Method method;
    const char *samples_name; /* NULL when there are none */
    Text samples;
    const atomic_bool *is_cancelled; /* or NULL */
} Order;

typedef struct {
    size_t requests, built_in_requests, tokens;
} SampleCounts;

typedef struct {
    size_t group;
    size_t quantized_matrices, unfit_matrices;
    uint64_t original_bytes, bytes; /* of the files that Decisor reads */
    SampleCounts calibration, check;
    Agreement agreement;
    Buffer left_out; /* see Documents; the caller frees it, even after a failure */
} Outcome;

/* The folder appears only once the package in it has loaded and answered. */
bool quantize(const Order *order, Outcome *outcome, Error *error);

#endif
