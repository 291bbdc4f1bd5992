/* An ordinary Transformers checkpoint: config.json, a tokenizer with a chat template, and safetensors weights. */
#include "family/chat_format.h"
#include "family/registry.h"
#include "package/checkpoint.h"

/* The template is the package's `own`. */
static bool template_read(Package *package, Error *error)
{
    static const char name[] = "chat_template.jinja";
    Text *template = package->own = arena_array(&package->arena, Text, 1);
    if (!template)
        return fail_memory(error);
    bool in_own_file = false;
    if (!files_probe(&package->files, name, &in_own_file, error))
        return false;
    if (in_own_file) {
        const PackageFile *file = files_open(&package->files, name, error);
        if (!file)
            return false;
        *template = (Text){file->mapping.data, file->mapping.size};
    } else {
        const Json *config = files_read_json(&package->files, "tokenizer_config.json", error);
        if (!config)
            return false;
        const Json *chosen = json_get(config, "chat_template");
        const Json *named = json_is(chosen, JSON_ARRAY) ? chosen : NULL;
        for (size_t i = 0; named && i < named->count; i++)
            if (json_is_string(json_get(&named->items[i], "name"), "default"))
                chosen = json_get(&named->items[i], "template");
        *template = json_text(chosen);
    }
    return chat_format_find(*template) || fail(error, DECISOR_ERROR_MODEL,
                                               "the chat template is missing or of an unknown format; a stock model "
                                               "must be an instruct model that takes ChatML or Llama 3's format");
}

static bool layout_detect(Package *package, bool *is_match, Error *error)
{
    (void)package;
    (void)error;
    return *is_match = true;
}

static bool layout_read(Package *package, Error *error)
{
    return checkpoint_read(package, error) && template_read(package, error);
}

static bool weights_load(Package *package, Error *error)
{
    return package_read_safetensors(package, error) && package_bind(package, error);
}

const PackageLayout stock_layout = {.family = &stock_family,
                                    .detect = layout_detect,
                                    .read = layout_read,
                                    .fetch_weights = package_fetch_safetensors,
                                    .load_weights = weights_load};
