/* The operations that the vector_*.h kernels are written in, for WebAssembly's 4 floats. vector_avx2.h says what each
 * must do. */
#ifndef DECISOR_BACKEND_CPU_VECTOR_SIMD128_H
#define DECISOR_BACKEND_CPU_VECTOR_SIMD128_H

#include <wasm_simd128.h>

#include "backend/cpu/kernels/kernels.h"

/* Engines have about 14 registers to give on x86-64, and a product needs one of its own. */
enum { LANES = 4, FLOAT_TILE_ROWS = 4 };
typedef float Vector __attribute__((vector_size(16)));
typedef int32_t Integers __attribute__((vector_size(16), may_alias));

static inline Vector vector_of(float value)
{
    return (Vector){value, value, value, value};
}

static inline Vector vector_load(const float *values)
{
    return (Vector)wasm_v128_load(values);
}

static inline void vector_store(float *values, Vector vector)
{
    wasm_v128_store(values, (v128_t)vector);
}

static inline Vector vector_load_part(const float *values, size_t count)
{
    if (count >= LANES)
        return vector_load(values);
    Vector vector = {0};
    memcpy(&vector, values, count * sizeof *values);
    return vector;
}

static inline void vector_store_part(float *values, Vector vector, size_t count)
{
    if (count >= LANES)
        vector_store(values, vector);
    else
        memcpy(values, &vector, count * sizeof *values);
}

static inline Vector vector_keep(Vector vector, size_t count, Vector rest)
{
    if (count >= LANES)
        return vector;
    return (Vector)wasm_v128_bitselect((v128_t)vector, (v128_t)rest, (Integers){0, 1, 2, 3} < (int32_t)count);
}

static inline Vector vector_load_integers(const int32_t *values)
{
    return (Vector)wasm_f32x4_convert_i32x4(wasm_v128_load(values));
}

/* WebAssembly has no fused form that gives the same bits everywhere. */
static inline Vector vector_fma(Vector a, Vector b, Vector c)
{
    return a * b + c;
}

static inline Vector vector_max(Vector a, Vector b)
{
    return (Vector)wasm_f32x4_pmax((v128_t)b, (v128_t)a);
}

static inline Vector vector_max_magnitude(Vector largest, Vector vector)
{
    return (Vector)wasm_i32x4_max((v128_t)largest, wasm_f32x4_abs((v128_t)vector));
}

static inline float vector_reduce_sum(Vector vector)
{
    return (vector[0] + vector[2]) + (vector[1] + vector[3]);
}

/* This maximum passes a NaN on. */
static inline float vector_reduce_max(Vector vector)
{
    v128_t x = (v128_t)vector;
    x = wasm_f32x4_max(x, wasm_i32x4_shuffle(x, x, 2, 3, 0, 1));
    return wasm_f32x4_extract_lane(wasm_f32x4_max(x, wasm_i32x4_shuffle(x, x, 1, 0, 3, 2)), 0);
}

static inline Vector vector_floor(Vector vector)
{
    return (Vector)wasm_f32x4_floor((v128_t)vector);
}

static inline Vector vector_round(Vector vector)
{
    return (Vector)wasm_f32x4_nearest((v128_t)vector);
}

/* Adding 1.5 * 2^23 leaves the nearest integer in a float's low bits; the saturating conversion is slow. */
static inline v128_t integers_near(Vector vector)
{
    return wasm_i32x4_sub((v128_t)(vector + vector_of(0x1.8p23F)), (v128_t)vector_of(0x1.8p23F));
}

static inline Vector vector_times_power(Vector vector, Vector exponent)
{
    v128_t power = wasm_i32x4_shl(wasm_i32x4_add(integers_near(exponent), wasm_i32x4_splat(127)), 23);
    return vector * (Vector)wasm_v128_andnot(power, exponent < vector_of(-100));
}

static inline Vector vector_reciprocal(Vector vector)
{
    return vector_of(1) / vector;
}

static inline Vector vector_hadamard(Vector x)
{
    x = vector_fma(x, (Vector){1, -1, 1, -1}, __builtin_shufflevector(x, x, 1, 0, 3, 2));
    return vector_fma(x, (Vector){1, 1, -1, -1}, __builtin_shufflevector(x, x, 2, 3, 0, 1));
}

static inline void vectors_store_bytes(int8_t *bytes, const Vector vectors[4], uint8_t flip)
{
    v128_t low = wasm_i16x8_narrow_i32x4(integers_near(vectors[0]), integers_near(vectors[1]));
    v128_t high = wasm_i16x8_narrow_i32x4(integers_near(vectors[2]), integers_near(vectors[3]));
    wasm_v128_store(bytes, wasm_v128_xor(wasm_i8x16_narrow_i16x8(low, high), wasm_i8x16_splat((int8_t)flip)));
}

#endif
