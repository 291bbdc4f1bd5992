/* A pass on a device: a step for each picture, and then one for each of its workspace's graphs. */
#ifndef DECISOR_BACKEND_GGML_PASS_H
#define DECISOR_BACKEND_GGML_PASS_H

#include "backend/backend.h"

Pass *device_pass_begin(Backend *backend, const Plan *plan, PassOptions options, float *hidden, Error *error);
StepStatus device_pass_step(Pass *base);
void device_pass_end(Pass *base);

#endif
