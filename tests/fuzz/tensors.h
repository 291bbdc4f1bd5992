/* What the weight readers' targets share. */
#ifndef DECISOR_TESTS_FUZZ_TENSORS_H
#define DECISOR_TESTS_FUZZ_TENSORS_H

#include <math.h>

#include "format/quantization.h"
#include "fuzz.h"

/* The two readings of a weight, that of `f32` and that of the integer kernels, agree. */
static inline void levels_check(const Tensor *tensor, size_t index, float value)
{
    size_t row = index / tensor->shape[1];
    size_t column = index % tensor->shape[1];
    uint8_t level = 0;
    float scale = 0;
    float offset = 0;
    quantization_levels(tensor, row, column, 1, &level);
    quantization_line(tensor, row, column, &scale, &offset);
    float size = 256 * fabsf(scale) + fabsf(offset);
    require(!(size < 1e30F) || fabsf((float)level * scale + offset - value) <= 1e-5F * size + 1e-30F,
            "levels and lines give the widened weights");
}

/* Reads both ends of every tensor that a model could use, which are where a wrong size shows. */
static inline void tensors_read(const TensorSet *set)
{
    enum { MOST = 301 };
    float values[MOST];
    for (const Tensor *tensor = set->tensors; tensor < set->tensors + set->count; tensor++) {
        size_t count = size_min(tensor->elements, MOST);
        if (count == 0 || (tensor->type == ELEMENT_OTHER && !tensor->quantization))
            continue;
        tensor_widen(tensor, 0, count, values);
        tensor_widen(tensor, tensor->elements - count, count, values);
        if (tensor_has_integers(tensor))
            levels_check(tensor, tensor->elements - 1, values[count - 1]);
    }
}

static inline void refusal_check(const Error *error)
{
    require(error->status == DECISOR_ERROR_MODEL && *error->message, "a refusal blames the model, and says why");
}

#endif
