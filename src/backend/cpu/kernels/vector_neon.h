/* The operations that the vector_*.h kernels are written in, for 4 floats. vector_avx2.h says what each must do. */
#ifndef DECISOR_BACKEND_CPU_VECTOR_NEON_H
#define DECISOR_BACKEND_CPU_VECTOR_NEON_H

#include <arm_neon.h>

#include "backend/cpu/kernels/kernels.h"

enum { LANES = 4, FLOAT_TILE_ROWS = 12 };
typedef float32x4_t Vector;

static inline Vector vector_of(float value)
{
    return vdupq_n_f32(value);
}

static inline Vector vector_load(const float *values)
{
    return vld1q_f32(values);
}

static inline void vector_store(float *values, Vector vector)
{
    vst1q_f32(values, vector);
}

static inline Vector vector_load_part(const float *values, size_t count)
{
    if (count >= LANES)
        return vector_load(values);
    return (Vector){count > 0 ? values[0] : 0, count > 1 ? values[1] : 0, count > 2 ? values[2] : 0, 0};
}

static inline void vector_store_part(float *values, Vector vector, size_t count)
{
    if (count >= LANES)
        vector_store(values, vector);
    else
        for (size_t i = 0; i < count; i++)
            values[i] = vector[i];
}

static inline Vector vector_keep(Vector vector, size_t count, Vector rest)
{
    if (count >= LANES)
        return vector;
    return vbslq_f32(vcltq_u32((uint32x4_t){0, 1, 2, 3}, vdupq_n_u32((uint32_t)count)), vector, rest);
}

static inline Vector vector_load_integers(const int32_t *values)
{
    return vcvtq_f32_s32(vld1q_s32(values));
}

static inline Vector vector_fma(Vector a, Vector b, Vector c)
{
    return vfmaq_f32(c, a, b);
}

static inline Vector vector_max(Vector a, Vector b)
{
    return vbslq_f32(vcgtq_f32(a, b), a, b);
}

/* Arm's maximum passes a NaN on by itself. */
static inline Vector vector_max_magnitude(Vector largest, Vector vector)
{
    return vmaxq_f32(largest, vabsq_f32(vector));
}

static inline float vector_reduce_sum(Vector vector)
{
    return vaddvq_f32(vector);
}

static inline float vector_reduce_max(Vector vector)
{
    return vmaxvq_f32(vector);
}

static inline Vector vector_floor(Vector vector)
{
    return vrndmq_f32(vector);
}

static inline Vector vector_round(Vector vector)
{
    return vrndnq_f32(vector);
}

static inline Vector vector_times_power(Vector vector, Vector exponent)
{
    uint32x4_t biased = vreinterpretq_u32_s32(vaddq_s32(vcvtnq_s32_f32(exponent), vdupq_n_s32(127)));
    return vector * vreinterpretq_f32_u32(vbicq_u32(vshlq_n_u32(biased, 23), vcltq_f32(exponent, vector_of(-100))));
}

static inline Vector vector_reciprocal(Vector vector)
{
    return vector_of(1) / vector;
}

static inline Vector vector_hadamard(Vector x)
{
    x = vector_fma(x, (Vector){1, -1, 1, -1}, vrev64q_f32(x));
    return vector_fma(x, (Vector){1, 1, -1, -1}, vextq_f32(x, x, 2));
}

static inline void vectors_store_bytes(int8_t *bytes, const Vector vectors[4], uint8_t flip)
{
    int16x8_t low = vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(vectors[0])), vcvtnq_s32_f32(vectors[1]));
    int16x8_t high = vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(vectors[2])), vcvtnq_s32_f32(vectors[3]));
    vst1q_s8(bytes, veorq_s8(vqmovn_high_s16(vqmovn_s16(low), high), vdupq_n_s8((int8_t)flip)));
}

#endif
