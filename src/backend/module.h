/* The ggml backend is a library of its own, loaded when a device is asked for, so that nothing else needs ggml. It
 * shares the core's structures, so both must be of one release. */
#ifndef DECISOR_BACKEND_MODULE_H
#define DECISOR_BACKEND_MODULE_H

#include "backend/backend.h"

enum { MAX_DEVICES = 32 };

typedef struct {
    char name[32]; /* for --device */
    char description[128];
    uint64_t free_bytes, total_bytes;
} DeviceFacts;

typedef struct {
    const char *release; /* stays first */
    size_t backend_bytes, backbone_bytes;
    size_t (*list)(DeviceFacts devices[MAX_DEVICES]);

    /* Whether `name` stands for a device that is there. */
    bool (*find)(const char *name, Error *error);

    /* Sends the weights to the device: all as F32 if `is_exact`. The backbone and the pool must outlive the backend. */
    Backend *(*open)(const char *name, const Backbone *backbone, bool is_exact, Pool *pool, Error *error);
} Module;

/* It stays loaded: drivers do not bear being unloaded. */
const Module *module_load(Error *error);

#endif
