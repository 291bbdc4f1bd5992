/* Decisor's own kernels, as a driver. */
#ifndef DECISOR_BACKEND_CPU_BACKEND_H
#define DECISOR_BACKEND_CPU_BACKEND_H

#include "backend/driver.h"

extern const Driver cpu_driver;

/* The instruction set that a backend would use; `isa` is NULL for the best that the CPU has. */
const char *cpu_isa_choose(const char *isa, Error *error);

#endif
