/* Sets a device up for one model. */
#include <stdlib.h>

#include "backend/ggml/device.h"

static void device_shorten(Backend *backend, size_t layers, size_t tower_layers)
{
    Device *device = (Device *)backend;
    device->text.layer_count = layers;
    device->tower.layer_count = tower_layers;
    frames_drop(device);
}

static void device_close(Backend *backend)
{
    Device *device = (Device *)backend;
    frames_drop(device);
    store_close(&device->weights);
    ggml_backend_free(device->queue);
    arena_free(&device->arena);
    free(device);
}

static bool queue_open(Device *device, Error *error)
{
    device->queue = ggml_backend_dev_init(device->handle, NULL);
    if (!device->queue)
        return fail(error, DECISOR_ERROR_UNAVAILABLE, "%s (%s) cannot be started; check its driver", device->facts.name,
                    device->facts.description);
    void *address =
        ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(device->handle), "ggml_backend_set_n_threads");
    ggml_backend_set_n_threads_t threads_set = NULL;
    memcpy((void *)&threads_set, (const void *)&address, sizeof address);
    if (threads_set)
        threads_set(device->queue, (int)pool_threads(device->pool));
    return true;
}

Backend *device_open(ggml_backend_dev_t handle, const DeviceFacts *facts, const Backbone *backbone, bool is_exact,
                     Pool *pool, Error *error)
{
    Device *device = calloc(1, sizeof *device);
    if (!device) {
        (void)fail_memory(error);
        return NULL;
    }
    device->interface = (Backend){.isa = device->facts.description,
                                  .device = device->facts.name,
                                  .pass_begin = device_pass_begin,
                                  .pass_step = device_pass_step,
                                  .pass_end = device_pass_end,
                                  .prefix_bytes = device_prefix_bytes,
                                  .shorten = device_shorten,
                                  .close = device_close};
    device->facts = *facts;
    device->handle = handle;
    device->pool = pool;
    device->is_exact = is_exact;
    device->text.backbone = backbone;
    device->tower.backbone = backbone->tower;
    for (size_t i = 0; i < backbone->layer_count; i++)
        device->interface.is_recurrent |= backbone->layers[i].mixer == MIXER_DELTA;
    if (queue_open(device, error) && weights_send(device, error))
        return &device->interface;
    device_close(&device->interface);
    return NULL;
}
