/* Floats to F32, BF16 or F16, rounded to the nearest, ties to even. */
#ifndef DECISOR_QUANTIZER_NARROW_H
#define DECISOR_QUANTIZER_NARROW_H

#include "format/tensor.h"

void element_narrow(ElementType type, float value, char *elements, size_t index);

/* What `value` reads back as, once stored. */
float element_round(ElementType type, float value);

#endif
