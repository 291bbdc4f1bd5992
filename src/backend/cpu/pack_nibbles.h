#ifndef DECISOR_BACKEND_CPU_PACK_NIBBLES_H
#define DECISOR_BACKEND_CPU_PACK_NIBBLES_H

#include "backend/cpu/cpu.h"

extern const int8_t nibble_levels[NIBBLE_LEVELS];

/* Packs the rotated weights in the workspace's `work`, and returns their scale. */
float nibbles_pack(const Projection *projection, size_t output, const ThreadWorkspace *workspace, int32_t *sum);

#endif
