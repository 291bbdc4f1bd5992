/* Applies a projection to some tokens, its norm and its epilogue included. */
#ifndef DECISOR_BACKEND_CPU_MATMUL_H
#define DECISOR_BACKEND_CPU_MATMUL_H

#include "backend/cpu/pass.h"

void project(const CpuPass *pass, Projection *projection, TokenSpan span, Matrix input, Matrix output);
/* The same for some of its outputs. */
void project_panels(const CpuPass *pass, Projection *projection, TokenSpan span, Matrix input, Matrix output,
                    size_t first_panel, size_t end_panel);

void rms_norm(const Cpu *cpu, float *output, const float *input, const float *weights, size_t width);
void norm_apply(const Cpu *cpu, float *output, const float *input, Norm norm, size_t width);

#endif
