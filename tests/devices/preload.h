/* For libraries that are preloaded to stand before some of ggml's functions. */
#ifndef DECISOR_TESTS_PRELOAD_H
#define DECISOR_TESTS_PRELOAD_H

#include <dlfcn.h>
#include <ggml-backend.h>
#include <stdlib.h>
#include <string.h>

#define ORIGINAL(name)                       \
    __typeof__(name) *original = NULL;       \
    void *address = dlsym(RTLD_NEXT, #name); \
    memcpy((void *)&original, (const void *)&address, sizeof address)

static inline bool setting_is(const char *variable, const char *value)
{
    const char *set = getenv(variable);
    return set && strcmp(set, value) == 0;
}

#endif
