/* A Decision 2.0 package: config.json marks it, and MODEL_MANIFEST.json lists its files, identity and limits. Its
 * backbone is in backbone/, or is a base model with an adapter, or has been converted for MLX. */
#include "family/decision2/layout.h"

#include <stdlib.h>

#include "arch/config.h"
#include "family/decision2/lora.h"
#include "family/registry.h"
#include "format/format.h"
#include "package/manifest.h"

#define MLX_PACKAGE_FOLDER "decision/"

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

bool decision2_settings_create(Package *package, Error *error)
{
    package->own = arena_array(&package->arena, Decision2Settings, 1);
    return package->own || fail_memory(error);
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
    const char *name = place == BACKBONE_OWN ? "backbone/config.json" : "config.json";
    package->backbone_folder = place == BACKBONE_OWN ? "backbone/" : "";
    if (place == BACKBONE_ADAPTED && !lora_base_open(package, error))
        return false;
    const PackageFile *file = files_open(package->backbone_files, name, error);
    if (!file || !(package->backbone_config = file_parse(file, &package->arena, error)))
        return false;
    if (!backbone_configure(&package->backbone, package->backbone_config, &package->arena, error))
        return fail_within(error, "%s", file->name);
    const Architecture *found = package->backbone.architecture;
    if (found != &qwen3_architecture && found != &qwen3_5_architecture)
        return fail(error, DECISOR_ERROR_MODEL, "%s: Decision 2.0 has no such architecture as %s", file->name,
                    found->model_type);
    const char *architecture = found == &qwen3_architecture ? "qwen3-text-endpoints-global-query-shared-bilinear-mlp"
                                                            : "qwen3.5-text-endpoints-global-query-shared-bilinear-mlp";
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
    decision2_settings(package)->head_dim = (size_t)width;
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
    const Json *offsets = decision2_settings(package)->score_offsets = json_get(content, "offsets");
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
    const Json *temperatures = decision2_settings(package)->temperatures = json_get(content, "temperature_by_type");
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
    package->head_file = "decision_head.safetensors";
    if (!integer_equals(json_get(pointer, "format_version"), 2))
        return fail(error, DECISOR_ERROR_MODEL, "config.json: format_version must be 2");
    return decision2_settings_create(package, error) &&
           field_expect(pointer, "config.json", "decision_format", "vllm-sr-decision", error) &&
           field_expect(pointer, "config.json", "package_schema", "dev2-package/1", error) &&
           inventory_read(package, &place, error) && settings_read(package, place, error) &&
           identity_check(package, place, error) && backbone_read(package, place, error) &&
           offsets_read(package, error) && temperatures_read(package, error);
}

/* An ONNX conversion may keep the original's `decision_format`. */
static bool original_detect(Package *package, bool *is_match, Error *error)
{
    (void)error;
    *is_match =
        json_get(package->config, "decision_format") && !json_is(json_get(package->config, "decision2"), JSON_OBJECT);
    return true;
}

static bool original_read(Package *package, Error *error)
{
    return layout_read(package, BACKBONE_OWN, error);
}

static bool mlx_detect(Package *package, bool *is_match, Error *error)
{
    return files_probe(&package->files, MLX_PACKAGE_FOLDER "config.json", is_match, error);
}

/* The converted backbone is at the root, and the rest of the original package in a folder. */
static bool mlx_read(Package *package, Error *error)
{
    package_split_files(package);
    package->files.subfolder = package->files.label = MLX_PACKAGE_FOLDER;
    bool ok = (package->config = files_read_json(&package->files, "config.json", error)) &&
              layout_read(package, BACKBONE_MLX, error);
    package->identity = NULL; /* it stands for the original weights, which give other answers */
    return ok;
}

static bool counts_check(const Package *package, Error *error)
{
    const Json *parameters = json_get(package->manifest, "parameters");
    const TensorSet *weights = package->base_name ? &package->adapter_tensors : &package->tensors;
    uint64_t head = tensor_set_elements(&package->head_tensors);
    return manifest_expect_count(json_get(parameters, "packaged"), package->base_name ? "adapter" : "backbone",
                                 tensor_set_elements(weights), error) &&
           manifest_expect_count(json_get(parameters, "packaged"), "head", head, error) &&
           manifest_expect_count(parameters, "loaded", package_parameters(package), error);
}

static bool weights_load(Package *package, Error *error)
{
    return package_read_safetensors(package, error) && (!package->base_name || lora_attach(package, error)) &&
           package_bind(package, error) && counts_check(package, error);
}

static const KnownModel known_models[] = {
    {"kai", "vllm-sr/Decision-2.0-Kai-0.6B", "cd49ea3813fd8ba0928a9a23ef6c9a0f2f0cd764",
     "ca7bf2cff1494a5bfc51f4271f52557da0f3ce3b6f0f6e7a2b4118cb4965e92e"},
    {"eos", "vllm-sr/Decision-2.0-Eos-0.8B", "3594047d69f476f1d01cf84c593e213fc3a4dfe0",
     "e8b1081be4a76deca5247792a4031c8e19e2b52b95d91775c13d9e257c407101"},
    {"sol", "vllm-sr/Decision-2.0-Sol-2B", "64235bef55dad29387dd16da7c90e038bf2f0972",
     "a91c440ca371668d488a788bdfe12cc574a97123df60730afedf419737ced970"},
    {"nox", "vllm-sr/Decision-2.0-Nox-4B", "25e8f67d1b486c647222df3aac640d2d5d736bbe",
     "49771ea33a451274687ad2a246ce5fb78f8f42ec904fc91a467477179975bb16"},
    {"lux", "vllm-sr/Decision-2.0-Lux-9B", "78bf3c03d9147aeb30b641edfe0e30ed04887ca5",
     "4e0f4ca0cf3c833933f9bed3021012d061910016c9f4ca43b34f5d66e8d0a260"},
    {"vega", "vllm-sr/Decision-2.0-Vega-27B", "7aec49ae11a18741706da549ab626b9052795fe7",
     "24dcf251f5b50a2259201cc5e11889b6d2545afd4ccecabb0e2344549542bdd3"},
    {0}};

const PackageLayout decision2_layout = {.family = &decision2_family,
                                        .known_models = known_models,
                                        .detect = original_detect,
                                        .read = original_read,
                                        .fetch_weights = package_fetch_safetensors,
                                        .load_weights = weights_load};

const PackageLayout decision2_mlx_layout = {.family = &decision2_family,
                                            .converted_by = "MLX",
                                            .detect = mlx_detect,
                                            .read = mlx_read,
                                            .fetch_weights = package_fetch_safetensors,
                                            .load_weights = weights_load};
