#include "engine/options.h"

#include "backend/cpu/backend.h"
#include "base/system.h"

enum { MAX_THREADS = 1024, KNOWN_FLAGS = DECISOR_RAW_INPUT * 2 - 1 };

bool sized_struct_read(const void *given, void *copy, size_t size, const char *name, Error *error)
{
    size_t given_size = 0;
    memcpy(&given_size, given, sizeof given_size);
    if (given_size < sizeof given_size || given_size > 4096)
        return fail(error, DECISOR_ERROR_ARGUMENT, "set the size field to sizeof(%s)", name);
    for (size_t i = size; i < given_size; i++)
        if (((const char *)given)[i] != 0)
            return fail(error, DECISOR_ERROR_ARGUMENT, "%s sets a field that Decisor %s does not know", name,
                        DECISOR_VERSION);
    memset(copy, 0, size);
    memcpy(copy, given, size_min(size, given_size));
    return true;
}

static bool names_check(const decisor_options *options, Error *error)
{
    Text precision = text_of(options->precision);
    Text confidence = text_of(options->confidence);
    if (!text_is(precision, "auto") && !text_is(precision, "f32") && !text_is(precision, "q8") &&
        !text_is(precision, "q4"))
        return fail(error, DECISOR_ERROR_ARGUMENT, "precision \"%s\" is not available; choose auto, f32, q8 or q4",
                    precision.data);
    if (!text_is(confidence, "typesafe") && !text_is(confidence, "entropy"))
        return fail(error, DECISOR_ERROR_ARGUMENT, "unknown confidence \"%s\"; choose typesafe or entropy",
                    confidence.data);
    return !options->isa || cpu_isa_choose(options->isa, error);
}

bool options_read(const decisor_options *given, decisor_options *options, Error *error)
{
    *options = (decisor_options){0};
    if (given && !sized_struct_read(given, options, sizeof *options, "decisor_options", error))
        return false;
    if (options->flags & ~(uint32_t)KNOWN_FLAGS)
        return fail(error, DECISOR_ERROR_ARGUMENT, "flags has a bit that Decisor %s does not know", DECISOR_VERSION);
    if (options->threads > MAX_THREADS)
        return fail(error, DECISOR_ERROR_ARGUMENT, "threads must be at most %d", MAX_THREADS);
    if (!(options->recheck_margin >= 0 && options->recheck_margin <= 1))
        return fail(error, DECISOR_ERROR_ARGUMENT, "the recheck margin is a difference of probabilities, from 0 to 1");
    options->precision = options->precision ? options->precision : "auto";
    options->device = options->device ? options->device : "cpu";
    options->confidence = options->confidence ? options->confidence : "typesafe";
    options->threads = options->threads ? options->threads : (uint32_t)size_min(system_core_count(), MAX_THREADS);
    options->cache_mb = options->cache_mb ? options->cache_mb : 1024;
    if (options->flags & (DECISOR_NO_CACHE | DECISOR_NO_SHARE))
        options->cache_mb = 0;
    options->max_queue = options->max_queue ? options->max_queue : 256;
    options->max_queue_tokens = options->max_queue_tokens ? options->max_queue_tokens : 1 << 22;
    return names_check(options, error);
}
