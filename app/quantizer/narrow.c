#include "quantizer/narrow.h"

#include <math.h>

static uint32_t bits_of(float value)
{
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* A carry out of the mantissa raises the exponent, which is right. */
static uint32_t shift_to_even(uint32_t bits, unsigned shift)
{
    return (bits + (1U << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

static uint32_t half_of(float value)
{
    uint32_t sign = bits_of(value) >> 16 & 0x8000;
    float magnitude = fabsf(value);
    if (magnitude >= 0x1p16F)
        return sign | 0x7C00;
    if (magnitude < 0x1p-14F)
        return sign | (uint32_t)nearbyintf(magnitude * 0x1p24F);
    return sign | shift_to_even(bits_of(magnitude) - ((127U - 15) << 23), 13);
}

void element_narrow(ElementType type, float value, char *elements, size_t index)
{
    if (type == ELEMENT_F32) {
        memcpy(elements + index * sizeof value, &value, sizeof value);
        return;
    }
    uint16_t bits = 0x7FFF; /* NaN in both */
    if (!isnan(value))
        bits = (uint16_t)(type == ELEMENT_BF16 ? shift_to_even(bits_of(value), 16) : half_of(value));
    memcpy(elements + index * sizeof bits, &bits, sizeof bits);
}

float element_round(ElementType type, float value)
{
    char element[sizeof value];
    element_narrow(type, value, element, 0);
    elements_widen(type, element, 1, &value);
    return value;
}
