/* What the module exports: ggml's devices, under the names that --device takes. */
#include <stdio.h>

#include "backend/ggml/device.h"
#include "backend/ggml/guard.h"

typedef struct {
    size_t count;
    DeviceFacts facts[MAX_DEVICES];
    ggml_backend_dev_t handles[MAX_DEVICES];
    size_t measured; /* the index of the one whose memory is wanted */
} Devices;

/* Left to itself, ggml would also load libraries from the working folder. */
static void ggml_start(void)
{
    guard_install();
#ifdef GGML_BACKEND_FOLDER
    if (ggml_backend_reg_count() == 0)
        ggml_backend_load_all_from_path(GGML_BACKEND_FOLDER);
#endif
}

static void kind_name(ggml_backend_reg_t kind, char name[16])
{
    const char *own = ggml_backend_reg_name(kind);
    (void)snprintf(name, 16, "%s", strcmp(own, "MTL") == 0 ? "metal" : strcmp(own, "CPU") == 0 ? "ggml-cpu" : own);
    for (char *letter = name; *letter; letter++)
        *letter = (char)(*letter >= 'A' && *letter <= 'Z' ? *letter - 'A' + 'a' : *letter);
}

static void devices_add(Devices *devices, enum ggml_backend_dev_type type)
{
    for (size_t k = 0; k < ggml_backend_reg_count(); k++) {
        ggml_backend_reg_t kind = ggml_backend_reg_get(k);
        for (size_t i = 0; i < ggml_backend_reg_dev_count(kind) && devices->count < MAX_DEVICES; i++) {
            ggml_backend_dev_t handle = ggml_backend_reg_dev_get(kind, i);
            if (ggml_backend_dev_type(handle) != type)
                continue;
            DeviceFacts *facts = &devices->facts[devices->count];
            devices->handles[devices->count++] = handle;
            kind_name(kind, facts->name);
            if (type != GGML_BACKEND_DEVICE_TYPE_CPU)
                (void)snprintf(facts->name + strlen(facts->name), 16, ":%u", (unsigned)i);
            (void)snprintf(facts->description, sizeof facts->description, "%s", ggml_backend_dev_description(handle));
        }
    }
}

/* In the order in which `gpu` prefers them. */
static void devices_gather(void *devices)
{
    devices_add(devices, GGML_BACKEND_DEVICE_TYPE_GPU);
    devices_add(devices, GGML_BACKEND_DEVICE_TYPE_IGPU);
    devices_add(devices, GGML_BACKEND_DEVICE_TYPE_CPU);
}

static bool devices_find(Devices *devices, Error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT; /* ggml's registry is one for the process */
    pthread_once(&once, ggml_start);
    *devices = (Devices){0};
    GuardCause cause;
    return guard_run(devices_gather, devices, &cause) ||
           fail(error, DECISOR_ERROR_UNAVAILABLE, "ggml cannot list its devices (%s); check the GPU's driver",
                cause.text);
}

static void memory_ask(void *context)
{
    Devices *devices = context;
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    ggml_backend_dev_memory(devices->handles[devices->measured], &free_bytes, &total_bytes);
    devices->facts[devices->measured].free_bytes = free_bytes;
    devices->facts[devices->measured].total_bytes = total_bytes;
}

/* That starts the device, so it is only done for those that are wanted. One that fails shows no memory. */
static const DeviceFacts *device_measure(Devices *devices, size_t index)
{
    GuardCause ignored;
    devices->measured = index;
    guard_run(memory_ask, devices, &ignored);
    return &devices->facts[index];
}

static size_t module_list(DeviceFacts facts[MAX_DEVICES])
{
    Devices devices;
    Error ignored;
    devices_find(&devices, &ignored);
    for (size_t i = 0; i < devices.count; i++)
        facts[i] = *device_measure(&devices, i);
    return devices.count;
}

static bool name_stands_for(const char *name, const char *device)
{
    size_t length = strlen(name);
    if (strcmp(name, "gpu") == 0)
        return strchr(device, ':') != NULL;
    return strncmp(name, device, length) == 0 && (device[length] == '\0' || device[length] == ':');
}

static bool name_is_usual(const char *name)
{
    static const char *const kinds[] = {"gpu", "cuda", "rocm", "vulkan", "metal", "sycl"};
    size_t length = strcspn(name, ":");
    if (name[length] && (!name[length + 1] || name[length + 1 + strspn(name + length + 1, "0123456789")]))
        return false;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strlen(kinds[i]) == length && strncmp(name, kinds[i], length) == 0)
            return true;
    return false;
}

static void absence_explain(const Devices *devices, const char *name, Error *error)
{
    Buffer text = {0};
    bool is_gpu = strcmp(name, "gpu") == 0;
    bool is_built = false;
    for (size_t k = 0; k < ggml_backend_reg_count(); k++) {
        char kind[16];
        kind_name(ggml_backend_reg_get(k), kind);
        bool is_empty = ggml_backend_reg_dev_count(ggml_backend_reg_get(k)) == 0 && strcmp(kind, "rpc") != 0;
        bool is_meant = is_gpu ? is_empty : strncmp(name, kind, strlen(kind)) == 0;
        is_built |= is_meant;
        if (is_meant && is_empty)
            buffer_printf(&text, "ggml finds no %s device, so its driver is missing or too old, or there is none; ",
                          kind);
    }
    bool is_usual = name_is_usual(name);
    if (!is_usual)
        buffer_append_string(&text, "names are like gpu, cuda, cuda:1, rocm, vulkan, metal and sycl; ");
    else if (!is_built)
        buffer_printf(&text, "this ggml (%s) was built without %s, or cannot load that part or its driver; ",
                      ggml_version(), is_gpu ? "any GPU back end" : "it");
    buffer_append_string(&text, "choose from cpu");
    for (size_t i = 0; i < devices->count; i++)
        buffer_printf(&text, ", %s", devices->facts[i].name);
    if (buffer_check(&text, error))
        error_set(error, is_usual ? DECISOR_ERROR_UNAVAILABLE : DECISOR_ERROR_ARGUMENT,
                  "there is no device \"%.100s\": %s", name, text.data);
    buffer_free(&text);
}

static bool device_find(Devices *devices, const char *name, size_t *index, Error *error)
{
    if (!devices_find(devices, error))
        return false;
    for (*index = 0; *index < devices->count; ++*index)
        if (name_stands_for(name, devices->facts[*index].name))
            return true;
    absence_explain(devices, name, error);
    return false;
}

static bool module_find(const char *name, Error *error)
{
    Devices devices;
    size_t index = 0;
    return device_find(&devices, name, &index, error);
}

static Backend *module_open(const BackendOptions *options, const Backbone *backbone, Error *error)
{
    Devices devices;
    size_t index = 0;
    if (!device_find(&devices, options->device, &index, error))
        return NULL;
    return device_open(devices.handles[index], device_measure(&devices, index), backbone, options->is_exact,
                       options->pool, error);
}

DECISOR_API const Driver decisor_ggml_driver = {DRIVER_BUILD, module_list, module_find, module_open};
