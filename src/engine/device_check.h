/* A backend other than the CPU's is believed only once it has answered as the CPU does. */
#ifndef DECISOR_ENGINE_DEVICE_CHECK_H
#define DECISOR_ENGINE_DEVICE_CHECK_H

#include "engine/model.h"

bool device_check(const Model *model, const char *isa, Error *error);

#endif
