#ifndef DECISOR_BACKEND_CPU_SUBSPACE_H
#define DECISOR_BACKEND_CPU_SUBSPACE_H

#include "backend/cpu/cpu.h"
#include "backend/cpu/rounding.h"

/* Serves one projection after another. */
typedef struct {
    float *samples, *transposed, *mixtures, *directions;
    ErrorFeedback feedback;
} SubspaceScratch;

/* Incomplete if the arena fails. */
SubspaceScratch subspace_scratch_create(Arena *arena, size_t widest);

/* Sets `spreads`, up to a common factor, to what is left in each channel once a basis is taken out. It needs the
 * projection's centres and a balance. */
void subspace_leftovers(const Cpu *cpu, const Projection *projection, const SubspaceScratch *scratch, double *spreads);

/* Sets the projection's basis and the scratch's feedback, given the centres and balance. */
void subspace_fit(const Cpu *cpu, const Projection *projection, SubspaceScratch *scratch);

#endif
