/* NEON as every 64-bit Arm CPU has it. */
#include "backend/cpu/kernels/vector_neon.h"

#include "backend/cpu/kernels/vector_rows.h"

/* Two products are at most 2 * 128 * 127, so they can share 16 bits. */
static inline int32x4_t octet_add(int32x4_t sums, int8x16_t first, int8x16_t second, int8x8_t inputs)
{
    int8x16_t early = vreinterpretq_s8_s32(vdupq_lane_s32(vreinterpret_s32_s8(inputs), 0));
    int8x16_t late = vreinterpretq_s8_s32(vdupq_lane_s32(vreinterpret_s32_s8(inputs), 1));
    int16x8_t low = vmlal_s8(vmull_s8(vget_low_s8(first), vget_low_s8(early)), vget_low_s8(second), vget_low_s8(late));
    int16x8_t high = vmlal_high_s8(vmull_high_s8(first, early), second, late);
    return vaddq_s32(sums, vpaddq_s32(vpaddlq_s16(low), vpaddlq_s16(high)));
}

static void look_up(const uint8_t *nibbles, const int8_t levels[NIBBLE_LEVELS], int8_t *weights, size_t count)
{
    int8x16_t table = vld1q_s8(levels);
    for (size_t i = 0; i < count; i += 16) {
        uint8x16_t both = vld1q_u8(nibbles + nibble_offset(i));
        vst1q_s8(weights + i,
                 vqtbl1q_s8(table, nibble_shift(i) ? vshrq_n_u8(both, 4) : vandq_u8(both, vdupq_n_u8(15))));
    }
}

#include "backend/cpu/kernels/neon_products.h"

void kernels_fill_neon(Kernels *kernels)
{
    row_kernels_fill(kernels);
    tile_kernels_fill(kernels);
    product_kernels_fill(kernels);
    kernels->look_up = look_up;
}
