/* The operations that the vector_*.h kernels are written in, for 8 floats. Arithmetic uses C's own operators. */
#ifndef DECISOR_BACKEND_CPU_VECTOR_AVX2_H
#define DECISOR_BACKEND_CPU_VECTOR_AVX2_H

#include <immintrin.h>

#include "backend/cpu/kernels/kernels.h"

/* A float tile is FLOAT_TILE_ROWS by two vectors: as many sums as the registers hold. */
enum { LANES = 8, FLOAT_TILE_ROWS = 6 };
typedef float Vector __attribute__((vector_size(32)));
typedef int32_t Integers __attribute__((vector_size(32), may_alias));

static inline Vector vector_of(float value)
{
    return _mm256_set1_ps(value);
}

static inline Vector vector_load(const float *values)
{
    return _mm256_loadu_ps(values);
}

static inline void vector_store(float *values, Vector vector)
{
    _mm256_storeu_ps(values, vector);
}

static inline __m256i lanes_below(size_t count)
{
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

/* The first `count` lanes, or all when there are fewer; the rest are zero, and their memory is not touched. */
static inline Vector vector_load_part(const float *values, size_t count)
{
    if (count >= LANES)
        return vector_load(values);
    return _mm256_maskload_ps(values, lanes_below(count));
}

static inline void vector_store_part(float *values, Vector vector, size_t count)
{
    if (count >= LANES)
        vector_store(values, vector);
    else
        _mm256_maskstore_ps(values, lanes_below(count), vector);
}

/* The first `count` lanes of `vector`, and the others of `rest`. */
static inline Vector vector_keep(Vector vector, size_t count, Vector rest)
{
    if (count >= LANES)
        return vector;
    return _mm256_blendv_ps(rest, vector, _mm256_castsi256_ps(lanes_below(count)));
}

static inline Vector vector_load_integers(const int32_t *values)
{
    return _mm256_cvtepi32_ps(_mm256_loadu_si256((const void *)values));
}

static inline Vector vector_fma(Vector a, Vector b, Vector c)
{
    return _mm256_fmadd_ps(a, b, c);
}

/* `b` where either is NaN. */
static inline Vector vector_max(Vector a, Vector b)
{
    return _mm256_max_ps(a, b);
}

/* Compares as integers, so that a NaN wins and stays. */
static inline Vector vector_max_magnitude(Vector largest, Vector vector)
{
    __m256i magnitude = _mm256_castps_si256(_mm256_andnot_ps(vector_of(-0.0F), vector));
    return _mm256_castsi256_ps(_mm256_max_epi32(_mm256_castps_si256(largest), magnitude));
}

static inline float vector_reduce_sum(Vector vector)
{
    __m128 half = _mm256_castps256_ps128(vector) + _mm256_extractf128_ps(vector, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
}

static inline float vector_reduce_max(Vector vector)
{
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(vector), _mm256_extractf128_ps(vector, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    return half[0] > half[1] ? half[0] : half[1];
}

static inline Vector vector_floor(Vector vector)
{
    return _mm256_floor_ps(vector);
}

static inline Vector vector_round(Vector vector)
{
    return _mm256_round_ps(vector, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

/* vector * 2^exponent for a whole exponent up to 127. Below -100 it is exactly zero: subnormal numbers are slow. */
static inline Vector vector_times_power(Vector vector, Vector exponent)
{
    __m256i biased = _mm256_add_epi32(_mm256_cvtps_epi32(exponent), _mm256_set1_epi32(127));
    Vector power = _mm256_castsi256_ps(_mm256_slli_epi32(biased, 23));
    return vector * _mm256_and_ps(power, _mm256_cmp_ps(exponent, vector_of(-100), _CMP_NLT_UQ));
}

static inline Vector vector_reciprocal(Vector vector)
{
    return vector_of(1) / vector;
}

/* The Hadamard transform of the lanes, nearest pairs first. */
static inline Vector vector_hadamard(Vector x)
{
    x = vector_fma(x, _mm256_setr_ps(1, -1, 1, -1, 1, -1, 1, -1), _mm256_permute_ps(x, 0xB1));
    x = vector_fma(x, _mm256_setr_ps(1, 1, -1, -1, 1, 1, -1, -1), _mm256_permute_ps(x, 0x4E));
    return vector_fma(x, _mm256_setr_ps(1, 1, 1, 1, -1, -1, -1, -1), _mm256_permute2f128_ps(x, x, 1));
}

/* Rounds four vectors to bytes, in order, and XORs each with `flip`. */
static inline void vectors_store_bytes(int8_t *bytes, const Vector vectors[4], uint8_t flip)
{
    __m256i low = _mm256_packs_epi32(_mm256_cvtps_epi32(vectors[0]), _mm256_cvtps_epi32(vectors[1]));
    __m256i high = _mm256_packs_epi32(_mm256_cvtps_epi32(vectors[2]), _mm256_cvtps_epi32(vectors[3]));
    __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    __m256i packed = _mm256_permutevar8x32_epi32(_mm256_packs_epi16(low, high), order);
    _mm256_storeu_si256((void *)bytes, _mm256_xor_si256(packed, _mm256_set1_epi8((char)flip)));
}

#endif
