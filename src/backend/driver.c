#include "backend/driver.h"

#include "backend/cpu/backend.h"
#include "backend/module.h"

static const struct {
    const char *device;    /* the whole name; NULL takes every other */
    const Driver *builtin; /* or else: */
    const Driver *(*load)(Error *error);
} drivers[] = {{"cpu", .builtin = &cpu_driver}, {NULL, .load = ggml_driver_load}};

static const Driver *driver_at(size_t index, Error *error)
{
    return drivers[index].builtin ? drivers[index].builtin : drivers[index].load(error);
}

const Driver *driver_find(const char *device, Error *error)
{
    size_t index = 0;
    while (drivers[index].device && strcmp(device, drivers[index].device) != 0)
        index++;
    const Driver *driver = driver_at(index, error);
    return driver && driver->find(device, error) ? driver : NULL;
}

bool drivers_list_devices(Buffer *devices, Error *error)
{
    bool ok = true;
    for (size_t i = 0; i < COUNT_OF(drivers); i++) {
        DeviceFacts facts[MAX_DEVICES];
        const Driver *driver = driver_at(i, error);
        if (driver)
            buffer_append(devices, facts, driver->list(facts) * sizeof *facts);
        ok = ok && driver;
    }
    return ok;
}
