/* A Decision 2.0 package: config.json marks it, and MODEL_MANIFEST.json lists its files, identity and limits. Its
 * backbone is in backbone/, or is a base model with an adapter, or has been converted for MLX. */
#include <stdlib.h>

#include "package/format.h"
#include "package/layout.h"

typedef enum { BACKBONE_OWN, BACKBONE_ADAPTED, BACKBONE_MLX } BackbonePlace;

static bool name_is_in_identity(const char *name)
{
    static const char *const roots[] = {
        SETTINGS_NAME,       "decision_head.safetensors", "tokenizer.json", "tokenizer_config.json",
        "added_tokens.json", "special_tokens_map.json",   "vocab.json",     "merges.txt",
        "tokenizer.model",   "chat_template.jinja"};
    static const char *const endings[] = {".json", ".safetensors", ".bin", ".model", ".txt"};
    for (size_t i = 0; i < COUNT_OF(roots); i++)
        if (strcmp(name, roots[i]) == 0)
            return true;
    const char *ending =
        name_starts_with(name, "backbone/") || name_starts_with(name, "adapter/") ? strrchr(name, '.') : NULL;
    for (size_t i = 0; ending && i < COUNT_OF(endings); i++)
        if (strcmp(ending, endings[i]) == 0)
            return true;
    return false;
}

bool row_limit_read(Package *package, const Json *value, Error *error)
{
    uint64_t limit = 0;
    if (!json_to_uint64(value, &limit) || limit < 16 || limit > 1 << 24)
        return fail(error, DECISOR_ERROR_MODEL, "max_input_tokens must be an integer from 16 to 16,777,216");
    package->row_limit = package->validated_limit = (size_t)limit;
    return true;
}

static bool inventory_read(Package *package, BackbonePlace *place, Error *error)
{
    if (!manifest_read(package, "dev2-package-manifest/1", error))
        return false;
    const Json *manifest = package->manifest;
    if (*place == BACKBONE_OWN && json_is_string(json_get(manifest, "profile"), "qwen-adapter"))
        *place = BACKBONE_ADAPTED;
    else if (!field_expect(manifest, MANIFEST_NAME, "profile", "qwen-full", error))
        return false;
    if (!json_is_falsy(json_get(manifest, "storage")))
        return fail(error, DECISOR_ERROR_MODEL, "%s: compressed storage is not supported", MANIFEST_NAME);
    return (row_limit_read(package, json_get(manifest, "max_input_tokens"), error) ||
            fail_within(error, "%s", MANIFEST_NAME)) &&
           field_expect(package->config, "config.json", "model_name", package->name, error);
}

static void hashes_append(JsonMember *members, size_t *count, const char *prefix, const Json *hashes, Arena *arena)
{
    for (const JsonMember *entry = hashes->members; entry < hashes->members + hashes->count; entry++) {
        const char *name = name_join(arena, text_of(prefix), entry->key.data);
        members[(*count)++] = (JsonMember){text_of(name ? name : ""), entry->value};
    }
}

/* An adapter's identity covers its base's files too. */
static bool identity_check(Package *package, BackbonePlace place, Error *error)
{
    Json own;
    if (!manifest_select(package, name_is_in_identity, &own, error))
        return false;
    if (place != BACKBONE_ADAPTED)
        return manifest_check_identity(package, &own, false, error);
    const Json *base = lora_base_hashes(package);
    if (!json_is(base, JSON_OBJECT))
        return fail(error, DECISOR_ERROR_MODEL, "%s: lora.source_fingerprint.files_sha256 is missing", SETTINGS_NAME);
    JsonMember *members = arena_array(&package->arena, JsonMember, own.count + base->count);
    Json both = {JSON_OBJECT, 0, .members = members};
    if (!members)
        return fail_memory(error);
    hashes_append(members, &both.count, "checkpoint/", &own, &package->arena);
    hashes_append(members, &both.count, "source/", base, &package->arena);
    return package->arena.failed ? fail_memory(error) : manifest_check_identity(package, &both, false, error);
}

static bool backbone_read(Package *package, BackbonePlace place, Error *error)
{
    static const char *const architectures[] = {
        [ARCHITECTURE_QWEN3] = "qwen3-text-endpoints-global-query-shared-bilinear-mlp",
        [ARCHITECTURE_QWEN3_5] = "qwen3.5-text-endpoints-global-query-shared-bilinear-mlp"};
    const char *name = place == BACKBONE_OWN ? "backbone/config.json" : "config.json";
    package->backbone_folder = place == BACKBONE_OWN ? "backbone/" : "";
    if (place == BACKBONE_ADAPTED && !lora_base_open(package, error))
        return false;
    const PackageFile *file = files_open(package->backbone_files, name, error);
    if (!file || !(package->backbone_config = file_parse(file, &package->arena, error)))
        return false;
    if (!backbone_configure(&package->backbone, package->backbone_config, &package->arena, error))
        return fail_within(error, "%s", file->name);
    const char *architecture = architectures[package->backbone.architecture];
    if (!architecture)
        return fail(error, DECISOR_ERROR_MODEL, "%s: Decision 2.0 has no such architecture as %s", file->name,
                    package->backbone.architecture_name);
    return field_expect(package->settings, SETTINGS_NAME, "architecture", architecture, error);
}

static bool settings_read(Package *package, BackbonePlace place, Error *error)
{
    const Json *settings = package->settings = files_read_json(&package->files, SETTINGS_NAME, error);
    if (!settings ||
        !field_expect(settings, SETTINGS_NAME, "prompt_version", "decision2-segmented-options-global-query-v1",
                      error) ||
        !field_expect_if_present(settings, SETTINGS_NAME, "head_variant", "shared", error) ||
        !(place == BACKBONE_ADAPTED
              ? field_expect(settings, SETTINGS_NAME, "checkpoint_format", "peft-lora/1", error)
              : field_expect_if_present(settings, SETTINGS_NAME, "checkpoint_format", "full", error)))
        return false;
    if (!json_is_missing(json_get(settings, "dec_residual")))
        return fail(error, DECISOR_ERROR_MODEL, "%s: dec_residual is not supported", SETTINGS_NAME);
    if (json_is_string(json_get(settings, "readout"), "label_token"))
        return fail(error, DECISOR_ERROR_MODEL, "%s: readout label_token is not supported", SETTINGS_NAME);
    uint64_t width = 0;
    if (!json_to_uint64(json_get(settings, "head_dim"), &width) || width < 1 || width > 1 << 16)
        return fail(error, DECISOR_ERROR_MODEL, "%s: head_dim must be an integer from 1 to 65,536", SETTINGS_NAME);
    package->head_width = (size_t)width;
    return true;
}

/* Reads the file that a manifest entry names, which must have been fitted to this very model. */
static const Json *fitted_file_read(Package *package, const char *entry, const char **name, Error *error)
{
    *name = json_string(json_get(json_get(package->manifest, entry), "file"));
    if (!*name) {
        error_set(error, DECISOR_ERROR_MODEL, "%s: %s names no file", MANIFEST_NAME, entry);
        return NULL;
    }
    const Json *content = files_read_json(&package->files, *name, error);
    return content && field_expect(content, *name, "model_sha256", package->identity, error) ? content : NULL;
}

bool score_offsets_are_valid(const JsonMember *entry, const Json *in_manifest)
{
    char *end = NULL;
    unsigned long levels = strtoul(entry->key.data, &end, 10);
    if (entry->key.data[0] < '1' || entry->key.data[0] > '9' || end != entry->key.data + entry->key.length ||
        levels < 2 || levels > 255 || entry->value.kind != JSON_ARRAY || entry->value.count != levels ||
        !json_is(in_manifest, JSON_ARRAY) || in_manifest->count != levels)
        return false;
    for (size_t level = 0; level < levels; level++) {
        double offset = 0;
        double listed = 0;
        if (!json_to_double(&entry->value.items[level], &offset) ||
            !json_to_double(&in_manifest->items[level], &listed) || offset != listed)
            return false;
    }
    return true;
}

static bool offsets_read(Package *package, Error *error)
{
    const Json *entry = json_get(package->manifest, "score_bias");
    if (json_is_missing(entry))
        return true;
    const char *name = NULL;
    const Json *content = fitted_file_read(package, "score_bias", &name, error);
    if (!content || !field_expect(content, name, "format", "dev2-score-bias-v1", error) ||
        !files_expect(&package->files, name, json_text(json_get(entry, "sha256")).data, MANIFEST_NAME, error))
        return false;
    const Json *offsets = package->score_offsets = json_get(content, "offsets");
    const Json *listed = json_get(entry, "offsets");
    if (content->count != 4 || !json_is(json_get(content, "fit"), JSON_OBJECT) || !json_is(offsets, JSON_OBJECT))
        return fail(error, DECISOR_ERROR_MODEL, "%s: must hold exactly format, model_sha256, fit and offsets", name);
    bool valid = offsets->count > 0 && json_is(listed, JSON_OBJECT) && listed->count == offsets->count;
    for (size_t i = 0; valid && i < offsets->count; i++)
        valid = score_offsets_are_valid(&offsets->members[i], json_get_text(listed, offsets->members[i].key));
    return valid ||
           fail(error, DECISOR_ERROR_MODEL, "%s: offsets must map level counts to that many numbers, the same as in %s",
                name, MANIFEST_NAME);
}

static bool temperatures_read(Package *package, Error *error)
{
    static const char *const types[] = {"choice", "noul", "score"};
    if (json_is_missing(json_get(package->manifest, "calibration")))
        return true;
    const char *name = NULL;
    const Json *content = fitted_file_read(package, "calibration", &name, error);
    if (!content || !field_expect(content, name, "calibration_version", "decision2-per-type-temperature/1", error))
        return false;
    const Json *temperatures = package->temperatures = json_get(content, "temperature_by_type");
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        double value = 0;
        if (!json_to_double(json_get(temperatures, types[i]), &value) || value < 0.05 || value > 20 ||
            temperatures->count != COUNT_OF(types))
            return fail(error, DECISOR_ERROR_MODEL,
                        "%s: temperature_by_type must give exactly choice, noul and score, each from 0.05 to 20", name);
    }
    const Json *limit = json_get(json_get(content, "inference"), "max_length");
    return json_is_missing(limit) || integer_equals(limit, package->row_limit) ||
           fail(error, DECISOR_ERROR_MODEL, "%s: inference.max_length differs from the model's row limit", name);
}

static bool layout_read(Package *package, BackbonePlace place, Error *error)
{
    const Json *pointer = package->config;
    package->kind = PACKAGE_DECISION2;
    package->head_file = "decision_head.safetensors";
    if (!integer_equals(json_get(pointer, "format_version"), 2))
        return fail(error, DECISOR_ERROR_MODEL, "config.json: format_version must be 2");
    return field_expect(pointer, "config.json", "decision_format", "vllm-sr-decision", error) &&
           field_expect(pointer, "config.json", "package_schema", "dev2-package/1", error) &&
           inventory_read(package, &place, error) && settings_read(package, place, error) &&
           identity_check(package, place, error) && backbone_read(package, place, error) &&
           offsets_read(package, error) && temperatures_read(package, error);
}

bool decision2_layout_read(Package *package, Error *error)
{
    return layout_read(package, BACKBONE_OWN, error);
}

/* The converted backbone is at the root, and the rest of the original package in a folder. */
bool mlx_layout_read(Package *package, Error *error)
{
    package_split_files(package);
    package->files.subfolder = package->files.label = MLX_PACKAGE_FOLDER;
    bool ok = (package->config = files_read_json(&package->files, "config.json", error)) &&
              layout_read(package, BACKBONE_MLX, error);
    package->identity = NULL; /* it stands for the original weights, which give other answers */
    return ok;
}

bool decision2_counts_check(const Package *package, Error *error)
{
    const Json *parameters = json_get(package->manifest, "parameters");
    const TensorSet *weights = package->base_name ? &package->adapter_tensors : &package->tensors;
    uint64_t head = tensor_set_elements(&package->head_tensors);
    return manifest_expect_count(json_get(parameters, "packaged"), package->base_name ? "adapter" : "backbone",
                                 tensor_set_elements(weights), error) &&
           manifest_expect_count(json_get(parameters, "packaged"), "head", head, error) &&
           manifest_expect_count(parameters, "loaded", package_parameters(package), error);
}
