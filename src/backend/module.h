/* The ggml backend is a library of its own, loaded when a device is asked for, so that nothing else needs ggml. */
#ifndef DECISOR_BACKEND_MODULE_H
#define DECISOR_BACKEND_MODULE_H

#include "backend/driver.h"

/* It stays loaded: GPU drivers do not bear being unloaded. */
const Driver *ggml_driver_load(Error *error);

#endif
