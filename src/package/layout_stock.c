/* An ordinary Transformers checkpoint: config.json, a tokenizer with a chat template, and safetensors weights. */
#include "package/layout.h"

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

bool stock_layout_read(Package *package, Error *error)
{
    package->kind = PACKAGE_STOCK;
    return checkpoint_read(package, error) && template_read(package, error);
}
