/* The operations that the vector_*.h kernels are written in, for 16 floats. vector_avx2.h says what each one does. */
#ifndef DECISOR_BACKEND_CPU_VECTOR_AVX512_H
#define DECISOR_BACKEND_CPU_VECTOR_AVX512_H

#include <immintrin.h>

#include "backend/cpu/kernels/kernels.h"

enum { LANES = 16, FLOAT_TILE_ROWS = 12 };
typedef float Vector __attribute__((vector_size(64)));
typedef int32_t Integers __attribute__((vector_size(64), may_alias));

static inline Vector vector_of(float value)
{
    return _mm512_set1_ps(value);
}

static inline Vector vector_load(const float *values)
{
    return _mm512_loadu_ps(values);
}

static inline void vector_store(float *values, Vector vector)
{
    _mm512_storeu_ps(values, vector);
}

static inline __mmask16 lanes_below(size_t count)
{
    return (__mmask16)((1U << count) - 1);
}

static inline Vector vector_load_part(const float *values, size_t count)
{
    if (count >= LANES)
        return vector_load(values);
    return _mm512_maskz_loadu_ps(lanes_below(count), values);
}

static inline void vector_store_part(float *values, Vector vector, size_t count)
{
    if (count >= LANES)
        vector_store(values, vector);
    else
        _mm512_mask_storeu_ps(values, lanes_below(count), vector);
}

static inline Vector vector_keep(Vector vector, size_t count, Vector rest)
{
    if (count >= LANES)
        return vector;
    return _mm512_mask_mov_ps(rest, lanes_below(count), vector);
}

static inline Vector vector_load_integers(const int32_t *values)
{
    return _mm512_cvtepi32_ps(_mm512_loadu_si512(values));
}

static inline Vector vector_fma(Vector a, Vector b, Vector c)
{
    return _mm512_fmadd_ps(a, b, c);
}

static inline Vector vector_max(Vector a, Vector b)
{
    return _mm512_max_ps(a, b);
}

static inline Vector vector_max_magnitude(Vector largest, Vector vector)
{
    return _mm512_castsi512_ps(
        _mm512_max_epi32(_mm512_castps_si512(largest), _mm512_castps_si512(_mm512_abs_ps(vector))));
}

static inline float vector_reduce_sum(Vector vector)
{
    return _mm512_reduce_add_ps(vector);
}

static inline float vector_reduce_max(Vector vector)
{
    return _mm512_reduce_max_ps(vector);
}

static inline Vector vector_floor(Vector vector)
{
    enum { DOWN = _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC };
    return _mm512_roundscale_ps(vector, DOWN);
}

static inline Vector vector_round(Vector vector)
{
    return _mm512_roundscale_ps(vector, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

static inline Vector vector_times_power(Vector vector, Vector exponent)
{
    __mmask16 kept = _mm512_cmp_ps_mask(exponent, vector_of(-100), _CMP_NLT_UQ);
    return _mm512_maskz_scalef_ps(kept, vector, exponent);
}

static inline Vector vector_reciprocal(Vector vector)
{
    Vector guess = _mm512_rcp14_ps(vector);
    return vector_fma(guess, _mm512_fnmadd_ps(vector, guess, vector_of(1)), guess);
}

static inline Vector signs_of(__mmask16 negative)
{
    return _mm512_mask_mov_ps(vector_of(1), negative, vector_of(-1));
}

static inline Vector vector_hadamard(Vector x)
{
    x = vector_fma(x, signs_of(0xAAAA), _mm512_permute_ps(x, 0xB1));
    x = vector_fma(x, signs_of(0xCCCC), _mm512_permute_ps(x, 0x4E));
    x = vector_fma(x, signs_of(0xF0F0), _mm512_shuffle_f32x4(x, x, 0xB1));
    return vector_fma(x, signs_of(0xFF00), _mm512_shuffle_f32x4(x, x, 0x4E));
}

static inline void vectors_store_bytes(int8_t *bytes, const Vector vectors[4], uint8_t flip)
{
    __m512i low = _mm512_packs_epi32(_mm512_cvtps_epi32(vectors[0]), _mm512_cvtps_epi32(vectors[1]));
    __m512i high = _mm512_packs_epi32(_mm512_cvtps_epi32(vectors[2]), _mm512_cvtps_epi32(vectors[3]));
    __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    __m512i packed = _mm512_permutexvar_epi32(order, _mm512_packs_epi16(low, high));
    _mm512_storeu_si512(bytes, _mm512_xor_si512(packed, _mm512_set1_epi8((char)flip)));
}

#endif
