/* NEON with the dot product extension. */
#include "backend/cpu/kernels/vector_neon.h"

static inline int32x4_t octet_add(int32x4_t sums, int8x16_t first, int8x16_t second, int8x8_t inputs)
{
    return vdotq_lane_s32(vdotq_lane_s32(sums, first, inputs, 0), second, inputs, 1);
}

#include "backend/cpu/kernels/neon_products.h"

void kernels_fill_dotprod(Kernels *kernels)
{
    product_kernels_fill(kernels);
}
