#ifndef DECISOR_BACKEND_CPU_ROPE_H
#define DECISOR_BACKEND_CPU_ROPE_H

#include "backend/cpu/cpu.h"

bool rope_init(Cpu *cpu, Error *error);
void rope_fill(const Cpu *cpu, float *cos_sin, const uint32_t axes[3]);

/* Makes `cpu->cos_sin` cover that many positions. */
bool rope_extend(Cpu *cpu, size_t positions, Error *error);

#endif
