#ifndef DECISOR_BACKEND_CPU_SUBSPACE_H
#define DECISOR_BACKEND_CPU_SUBSPACE_H

#include "backend/cpu/cpu.h"
#include "backend/cpu/rounding.h"

size_t subspace_scratch_bytes(size_t widest);

/* Sets `spreads`, up to a common factor, to what is left in each channel once a basis is taken out. It needs the
 * projection's centres and a balance. */
void subspace_leftovers(const Cpu *cpu, const Projection *projection, char *scratch, double *spreads);

/* Sets the projection's basis, given its centres and balance. The result lies in `scratch`. */
ErrorFeedback subspace_fit(const Cpu *cpu, const Projection *projection, char *scratch);

#endif
