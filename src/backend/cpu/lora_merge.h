#ifndef DECISOR_BACKEND_CPU_LORA_MERGE_H
#define DECISOR_BACKEND_CPU_LORA_MERGE_H

#include "backend/cpu/cpu.h"

size_t projection_rank(const Projection *projection);
size_t merge_floats(const Projection *projection);

/* Loads a projection's tensors, and merges any adapters. It must come before its weights are read. */
bool projection_load(Cpu *cpu, Projection *projection, Error *error);

#endif
