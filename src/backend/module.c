#include "backend/module.h"

#ifdef __EMSCRIPTEN__

const Driver *ggml_driver_load(Error *error)
{
    error_set(error, DECISOR_ERROR_UNAVAILABLE, "the WebAssembly build runs on the CPU alone");
    return NULL;
}

#else

#include <dlfcn.h>

#define MODULE_NAME "libdecisor-ggml.so"
#ifdef __APPLE__
#define MODULE_PATH "@rpath/" MODULE_NAME
#else
#define MODULE_PATH MODULE_NAME
#endif

static void load_failure_explain(Text cause, Error *error)
{
    if (text_contains(cause, "libcuda.so") || text_contains(cause, "libamdhip") || text_contains(cause, "libvulkan"))
        error_set(error, DECISOR_ERROR_UNAVAILABLE, "the GPU's driver is not installed (%s)", cause.data);
    else if (text_contains(cause, MODULE_NAME ": cannot open") || text_contains(cause, "(no such file)"))
        error_set(error, DECISOR_ERROR_UNAVAILABLE,
                  "devices other than cpu need the module " MODULE_NAME ", which is not installed; build it with "
                  "`make gpu`, or install the package decisor-ggml");
    else
        error_set(error, DECISOR_ERROR_UNAVAILABLE,
                  MODULE_NAME
                  " cannot be loaded (%s); install the ggml that it was built with, or run `make gpu` again",
                  cause.data);
}

const Driver *ggml_driver_load(Error *error)
{
    void *library = dlopen(MODULE_PATH, RTLD_NOW | RTLD_LOCAL);
    const Driver *module = library ? dlsym(library, "decisor_ggml_driver") : NULL;
    if (!module) {
        const char *cause = dlerror();
        load_failure_explain(text_of(cause ? cause : "no cause given"), error);
        return NULL;
    }
    if (strcmp(module->release, DECISOR_VERSION) == 0 && module->backend_bytes == sizeof(Backend) &&
        module->backbone_bytes == sizeof(Backbone))
        return module;
    error_set(error, DECISOR_ERROR_UNAVAILABLE,
              MODULE_NAME " belongs to another build of Decisor (%s, and this is %s); run `make gpu` again",
              module->release, DECISOR_VERSION);
    return NULL;
}

#endif
