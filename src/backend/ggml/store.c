/* Sets of tensors, and their memory on the device. */
#include <stdlib.h>

#include "backend/ggml/device.h"
#include "base/decimal.h"
#include "base/system.h"

bool store_open(Store *store, size_t tensors, size_t extra_bytes, Error *error)
{
    size_t bytes = round_up(tensors * ggml_tensor_overhead() + extra_bytes, 64);
    *store = (Store){.memory = aligned_alloc(64, bytes)};
    if (store->memory)
        store->context = ggml_init((struct ggml_init_params){bytes, store->memory, .no_alloc = true});
    return store->context || fail_memory(error);
}

static size_t device_free_bytes(const Device *device, size_t *total_bytes)
{
    size_t free_bytes = 0;
    ggml_backend_dev_memory(device->handle, &free_bytes, total_bytes);
    return free_bytes;
}

bool device_lacks_memory(const Device *device, size_t bytes, const char *purpose, Error *error)
{
    size_t total_bytes = 0;
    size_t free_bytes = device_free_bytes(device, &total_bytes);
    return fail(error, DECISOR_ERROR_MEMORY, "%s has too little memory to %s: that takes %s, and %s of its %s are free",
                device->facts.name, purpose, bytes_text(bytes).text, bytes_text(free_bytes).text,
                bytes_text(total_bytes).text);
}

/* Some drivers grant more than the device has, and then crawl or crash; so it is asked first, if it can tell. */
bool store_place(Store *store, const Device *device, const char *purpose, Error *error)
{
    ggml_backend_buffer_type_t type = ggml_backend_dev_buffer_type(device->handle);
    size_t bytes = ggml_backend_alloc_ctx_tensors_from_buft_size(store->context, type);
    size_t total_bytes = 0;
    size_t free_bytes = device_free_bytes(device, &total_bytes);
    if (ggml_backend_buft_is_host(type) && !memory_require(bytes, purpose, error))
        return false;
    if (bytes <= free_bytes || total_bytes == 0)
        store->buffer = ggml_backend_alloc_ctx_tensors_from_buft(store->context, type);
    return store->buffer || device_lacks_memory(device, bytes, purpose, error);
}

void store_close(Store *store)
{
    ggml_backend_buffer_free(store->buffer);
    ggml_free(store->context);
    free(store->memory);
    *store = (Store){0};
}
