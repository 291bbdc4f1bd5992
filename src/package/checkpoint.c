#include "package/checkpoint.h"

#include <stdlib.h>

#include "arch/config.h"
#include "base/utf8.h"
#include "package/manifest.h"

/* The hub id, which a folder in the hub's cache spells in its path; otherwise the folder's own name. */
static char *name_derive(const char *folder, Arena *arena)
{
    static const char marker[] = "/models--";
    Path real;
    const char *path = realpath(folder, real.text) ? real.text : folder;
    const char *owner = strstr(path, marker);
    const char *end = owner ? strstr(owner, "/snapshots/") : NULL;
    const char *slash = strrchr(path, '/');
    Text text = text_of(slash ? slash + 1 : path);
    if (end)
        text = (Text){owner + strlen(marker), (size_t)(end - owner) - strlen(marker)};
    text.length = utf8_valid_length(text.data, text.length);
    char *name = arena_copy(arena, text.length ? text : text_of("model"));
    char *dashes = name && end ? strstr(name, "--") : NULL;
    if (dashes) {
        dashes[0] = '/';
        memmove(dashes + 1, dashes + 2, strlen(dashes + 2) + 1);
    }
    return name;
}

bool package_name_derive(Package *package, Error *error)
{
    package->name = name_derive(package->files.source.folder, &package->arena);
    return package->name || fail_memory(error);
}

static bool is_half(const Json *values)
{
    double value = 0.5;
    for (size_t i = 0; json_is(values, JSON_ARRAY) && i < values->count && value == 0.5; i++)
        if (!json_to_double(&values->items[i], &value))
            return false;
    return !values || (values->kind == JSON_ARRAY && value == 0.5);
}

/* Pixels are prepared in one fixed way, so a file that asks for another must not be ignored. Its `size` is, though:
 * the authors' runtime overrides it too. */
static bool preprocessor_check(Package *package, const char *name, Error *error)
{
    static const char *const steps[] = {"do_resize", "do_rescale", "do_normalize", "do_convert_rgb"};
    static const struct {
        const char *field;
        uint64_t value;
    } sizes[] = {{"patch_size", PATCH_SIDE}, {"temporal_patch_size", 2}, {"merge_size", 2}, {"resample", 3}};
    bool is_present = false;
    if (!files_probe(&package->files, name, &is_present, error))
        return false;
    const Json *config = is_present ? files_read_json(&package->files, name, error) : NULL;
    if (!config)
        return !is_present;
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        if (json_is(json_get(config, steps[i]), JSON_FALSE))
            return fail(error, DECISOR_ERROR_MODEL, "%s: %s must be true", name, steps[i]);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (json_get(config, sizes[i].field) && !integer_equals(json_get(config, sizes[i].field), sizes[i].value))
            return fail(error, DECISOR_ERROR_MODEL, "%s: %s must be %u", name, sizes[i].field,
                        (unsigned)sizes[i].value);
    double factor = 1.0 / 255;
    json_to_double(json_get(config, "rescale_factor"), &factor);
    return (is_half(json_get(config, "image_mean")) && is_half(json_get(config, "image_std")) && factor == 1.0 / 255) ||
           fail(error, DECISOR_ERROR_MODEL, "%s: image_mean and image_std must be 0.5, and rescale_factor 1/255", name);
}

bool checkpoint_read(Package *package, Error *error)
{
    Backbone *backbone = &package->backbone;
    if (!backbone_configure(backbone, package->config, &package->arena, error) ||
        !backbone_configure_vision(backbone, package->config, &package->arena, error))
        return fail_within(error, "config.json");
    package->row_limit = package->validated_limit = backbone->max_positions;
    if (!package->name && !package_name_derive(package, error))
        return false;
    return !backbone->vision || (preprocessor_check(package, "preprocessor_config.json", error) &&
                                 preprocessor_check(package, "video_preprocessor_config.json", error));
}
