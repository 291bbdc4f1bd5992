#include "backend/ggml/device.h"

#include <stdlib.h>

#include "backend/ggml/pass.h"
#include "backend/ggml/workspace.h"

typedef struct {
    Device *device;
    const Backbone *backbone;
    size_t budget_bytes;
} DeviceCall;

/* Graphs point into the pool, so they go with it. */
static bool pool_replace(void *context, Error *error)
{
    const DeviceCall *call = context;
    Device *device = call->device;
    workspaces_drop(device);
    prefix_pool_close(&device->prefixes, &device->queue);
    return prefix_pool_open(&device->prefixes, &device->weights, call->budget_bytes, &device->queue, error);
}

static bool device_reserve_prefixes(Backend *backend, size_t budget_bytes, Error *error)
{
    Device *device = (Device *)backend;
    return queue_run(&device->queue, pool_replace, &(DeviceCall){device, .budget_bytes = budget_bytes}, error);
}

static size_t device_prefix_bytes(const Backend *backend, Precision precision, size_t length)
{
    (void)precision;
    return prefix_pool_bytes(&((const Device *)backend)->prefixes, length);
}

static bool device_prefix_allocate(Backend *backend, Precision precision, Prefix *prefix)
{
    (void)precision;
    return prefix_pool_allocate(&((Device *)backend)->prefixes, prefix);
}

static void device_prefix_free(Backend *backend, Precision precision, Prefix *prefix)
{
    (void)precision;
    prefix_pool_free(&((Device *)backend)->prefixes, prefix);
}

static bool model_unload(void *context, Error *error)
{
    (void)error;
    Device *device = context;
    workspaces_drop(device);
    prefix_pool_close(&device->prefixes, &device->queue);
    weights_free(&device->weights, &device->queue);
    return true;
}

/* Of a lost device, only the host's memory is freed. */
static void device_close(Backend *backend)
{
    Device *device = (Device *)backend;
    Error ignored;
    if (!queue_run(&device->queue, model_unload, device, &ignored) && device->queue.is_lost)
        model_unload(device, &ignored);
    queue_close(&device->queue);
    free(device);
}

static bool model_load(void *context, Error *error)
{
    const DeviceCall *call = context;
    Device *device = call->device;
    return weights_upload(&device->weights, call->backbone, &device->queue, device->pool, error) &&
           pool_replace(context, error);
}

Backend *device_open(ggml_backend_dev_t handle, const DeviceFacts *facts, const Backbone *backbone, bool is_exact,
                     Pool *pool, Error *error)
{
    Device *device = calloc(1, sizeof *device);
    if (!device) {
        (void)fail_memory(error);
        return NULL;
    }
    device->interface = (Backend){.isa = device->queue.facts.description,
                                  .device = device->queue.facts.name,
                                  .batch_tokens = GRAPH_TOKENS,
                                  .pass_begin = device_pass_begin,
                                  .pass_step = device_pass_step,
                                  .pass_end = device_pass_end,
                                  .reserve_prefixes = device_reserve_prefixes,
                                  .prefix_bytes = device_prefix_bytes,
                                  .prefix_allocate = device_prefix_allocate,
                                  .prefix_free = device_prefix_free,
                                  .close = device_close};
    device->queue = (Queue){*facts, handle, .threads = pool_threads(pool)};
    device->pool = pool;
    device->weights.is_exact = is_exact;
    for (size_t i = 0; i < backbone->layer_count; i++)
        device->interface.is_recurrent |= backbone->layers[i].mixer == MIXER_DELTA;
    if (!queue_open(&device->queue, error) ||
        !queue_run(&device->queue, model_load, &(DeviceCall){device, backbone, 0}, error)) {
        device_close(&device->interface);
        return NULL;
    }
    device->interface.precision = device->weights.precision;
    device->interface.has_published_integers = device->weights.has_integers;
    return &device->interface;
}
