/* Which of a package's matrices become 4-bit, in groups of what size, and which other tensors share their inputs. */
#ifndef DECISOR_QUANTIZER_SCHEME_H
#define DECISOR_QUANTIZER_SCHEME_H

#include "backend/packer.h"
#include "package/package.h"

enum { GROUP_MATRICES = 3, GROUP_RATES = 2, SMALLEST_GROUP = 32, LARGEST_GROUP = 128 };

typedef struct {
    const Tensor *matrices[GROUP_MATRICES];
    size_t matrix_count;
    size_t inputs;
    bool is_quantized;                /* false when no group size divides `inputs` */
    const Tensor *norm;               /* that the input comes straight from, or NULL */
    const Tensor *rates[GROUP_RATES]; /* DeltaNet's small projections, which stay floats; or NULL */
} LinearGroup;

typedef struct {
    LinearGroup *linears; /* [layers][LINEAR_ROLES] */
    size_t linear_count;
    size_t group;
    size_t widest;                       /* of the quantized inputs */
    float norm_offset;                   /* a norm's factor is its stored weight plus this */
    size_t quantized_count, unfit_count; /* of matrices */
} Scheme;

/* Refuses a package that is quantized already, converted, or LoRA. It tells most of them by their settings, before any
 * weights are loaded. */
bool scheme_check_source(const Package *package, Error *error);
bool scheme_make(Scheme *scheme, const Package *package, Arena *arena, Error *error);

/* The `quantization_config` that declares it, as JSON text. */
void scheme_declare(const Scheme *scheme, Buffer *text);

#endif
