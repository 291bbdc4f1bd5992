/* A model on one of ggml's devices. */
#ifndef DECISOR_BACKEND_GGML_DEVICE_H
#define DECISOR_BACKEND_GGML_DEVICE_H

#include "backend/ggml/prefix_pool.h"

typedef struct {
    Backend interface;
    Queue queue;
    Pool *pool;
    DeviceWeights weights;
    PrefixPool prefixes;
    struct Workspace *idle_workspaces; /* the most recently used first */
} Device;

Backend *device_open(ggml_backend_dev_t handle, const DeviceFacts *facts, const Backbone *backbone, bool is_exact,
                     Pool *pool, Error *error);

#endif
