/* An ordinary Transformers checkpoint: config.json, a tokenizer with a chat template, and safetensors weights. */
#include <stdlib.h>

#include "base/utf8.h"
#include "package/package.h"

/* The template is only searched for markers, never run. */
static bool template_read(Package *package, Error *error)
{
    static const char name[] = "chat_template.jinja";
    bool in_own_file = false;
    if (!files_probe(&package->files, name, &in_own_file, error))
        return false;
    if (in_own_file) {
        const PackageFile *file = files_open(&package->files, name, error);
        if (!file)
            return false;
        package->chat_template = (Text){file->mapping.data, file->mapping.size};
    } else {
        const Json *config = files_read_json(&package->files, "tokenizer_config.json", error);
        if (!config)
            return false;
        const Json *chosen = json_get(config, "chat_template");
        const Json *named = json_is(chosen, JSON_ARRAY) ? chosen : NULL;
        for (size_t i = 0; named && i < named->count; i++)
            if (json_is_string(json_get(&named->items[i], "name"), "default"))
                chosen = json_get(&named->items[i], "template");
        package->chat_template = json_text(chosen);
    }
    return text_contains(package->chat_template, "<|im_start|>") ||
           fail(error, DECISOR_ERROR_MODEL,
                "the chat template is missing or has no <|im_start|>; a stock model must be a ChatML instruct model");
}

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

bool stock_layout_read(Package *package, const Json *config, Error *error)
{
    package->kind = PACKAGE_STOCK;
    if (package->files.source.manifest_sha256)
        return fail(error, DECISOR_ERROR_MODEL,
                    "config.json is not that of the pinned package; run `decisor pull "
                    "--force %s`",
                    package->files.source.pull_name);
    if (!backbone_configure(&package->backbone, config, &package->arena, error))
        return fail_within(error, "config.json");
    package->row_limit = package->backbone.max_positions;
    package->name = name_derive(package->files.source.folder, &package->arena);
    return package->name ? template_read(package, error) : fail_memory(error);
}
