#ifndef DECISOR_BACKEND_CPU_PACK_H
#define DECISOR_BACKEND_CPU_PACK_H

#include "backend/packer.h"

extern const Packer cpu_packer;

#endif
