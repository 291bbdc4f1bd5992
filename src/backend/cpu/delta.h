#ifndef DECISOR_BACKEND_CPU_DELTA_H
#define DECISOR_BACKEND_CPU_DELTA_H

#include "backend/cpu/block.h"

/* Adds the mixer's output to the kept tokens' residual rows, which it compacts. */
void delta_forward(CpuPass *pass, CpuLayer *layer, const Block *block);
size_t delta_head_floats(const DeltaShape *shape);

#endif
