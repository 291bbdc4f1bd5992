/* Intel AMX: eight tile registers of 16 rows by 64 bytes. Tiles 0 to 3 hold a 32 by 32 block of sums, 4 and 5 the
 * left matrix's rows, and 6 and 7 the right one's columns. */
#ifndef DECISOR_BACKEND_CPU_AMX_H
#define DECISOR_BACKEND_CPU_AMX_H

#include "backend/cpu/kernels/vector_avx512.h"

/* GCC does not know that tile instructions read and write memory, so C code that shares memory with them is fenced. */
static inline void tiles_fence(void)
{
    __asm__ volatile("" ::: "memory");
}

/* The program that embeds us may use the tiles too, so each kernel sets them up, and releases them after. */
static inline void tiles_acquire(void)
{
    static const struct {
        uint8_t palette, start_row, reserved[14];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    } config = {.palette = 1, .row_bytes = {64, 64, 64, 64, 64, 64, 64, 64}, .rows = {16, 16, 16, 16, 16, 16, 16, 16}};
    __asm__ volatile("ldtilecfg %0" ::"m"(config) : "memory");
}

static inline void sums_zero(void)
{
    _tile_zero(0);
    _tile_zero(1);
    _tile_zero(2);
    _tile_zero(3);
}

/* `stride` is in bytes. */
static inline void sums_load(const void *block, size_t stride)
{
    const char *top = block;
    tiles_fence();
    _tile_loadd(0, top, stride);
    _tile_loadd(1, top + 64, stride);
    _tile_loadd(2, top + 16 * stride, stride);
    _tile_loadd(3, top + 16 * stride + 64, stride);
}

static inline void sums_store(void *block, size_t stride)
{
    char *top = block;
    tiles_fence();
    _tile_stored(0, top, stride);
    _tile_stored(1, top + 64, stride);
    _tile_stored(2, top + 16 * stride, stride);
    _tile_stored(3, top + 16 * stride + 64, stride);
    tiles_fence();
}

void amx_attention_fill(AttentionKernels *kernels);

#endif
