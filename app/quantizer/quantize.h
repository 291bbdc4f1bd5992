/* Writes a float model again as a compressed-tensors package with 4-bit weights. */
#ifndef DECISOR_QUANTIZER_QUANTIZE_H
#define DECISOR_QUANTIZER_QUANTIZE_H

#include "quantizer/agreement.h"

typedef enum { METHOD_AWQ, METHOD_RTN } QuantizeMethod;

typedef struct {
    const char *model; /* or NULL for the default */
    decisor_options options;
    const char *folder;
    QuantizeMethod method;
    const char *samples_name; /* NULL when there are none */
    Text samples;
    const atomic_bool *is_cancelled; /* or NULL */
} QuantizeOptions;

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
} QuantizeResult;

/* The folder appears only once the package in it has loaded and answered. */
bool quantize(const QuantizeOptions *given, QuantizeResult *result, Error *error);

#endif
