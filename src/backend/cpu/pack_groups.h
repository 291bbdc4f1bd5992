#ifndef DECISOR_BACKEND_CPU_PACK_GROUPS_H
#define DECISOR_BACKEND_CPU_PACK_GROUPS_H

#include "backend/cpu/cpu.h"

WeightFormat format_choose(const Projection *projection, Precision precision);

/* Uses the statistics up. */
void outliers_choose(Projection *projection);
void groups_pack(const Cpu *cpu, const Projection *projection, size_t output, const ThreadWorkspace *workspace);

#endif
