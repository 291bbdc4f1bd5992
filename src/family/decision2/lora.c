#include "family/decision2/lora.h"

#include "arch/weights.h"
#include "format/format.h"
#include "package/manifest.h"

static const char config_name[] = "adapter/adapter_config.json";

enum { MAX_RANK = 1 << 16 };

static const Json *contract_of(const Package *package)
{
    return json_get(package->settings, "lora");
}

const Json *lora_base_hashes(const Package *package)
{
    return json_get(json_get(contract_of(package), "source_fingerprint"), "files_sha256");
}

static bool numbers_agree(const Json *left, const Json *right)
{
    double first = 0;
    double second = 0;
    return json_to_double(left, &first) && json_to_double(right, &second) && first == second;
}

static bool adapter_config_check(Package *package, Error *error)
{
    static const char *const unsupported[] = {"use_rslora",
                                              "use_dora",
                                              "use_qalora",
                                              "rank_pattern",
                                              "alpha_pattern",
                                              "lora_bias",
                                              "fan_in_fan_out",
                                              "modules_to_save",
                                              "layer_replication",
                                              "target_parameters",
                                              "trainable_token_indices",
                                              "alora_invocation_tokens"};
    const Json *contract = contract_of(package);
    const Json *config = files_read_json(&package->files, config_name, error);
    if (!config || !field_expect(config, config_name, "peft_type", "LORA", error) ||
        !field_expect_if_present(config, config_name, "bias", "none", error))
        return false;
    for (size_t i = 0; i < COUNT_OF(unsupported); i++)
        if (!json_is_falsy(json_get(config, unsupported[i])))
            return fail(error, DECISOR_ERROR_MODEL, "%s: adapters with %s are not supported", config_name,
                        unsupported[i]);
    uint64_t rank = 0;
    if (!json_to_uint64(json_get(contract, "rank"), &rank) || rank < 1 || rank > MAX_RANK ||
        !json_is(json_get(contract, "target_modules"), JSON_ARRAY))
        return fail(error, DECISOR_ERROR_MODEL, "%s: lora must give target_modules, and a rank from 1 to 65,536",
                    SETTINGS_NAME);
    return (integer_equals(json_get(config, "r"), rank) &&
            numbers_agree(json_get(config, "lora_alpha"), json_get(contract, "alpha"))) ||
           fail(error, DECISOR_ERROR_MODEL, "%s: r and lora_alpha must equal the rank and alpha in %s", config_name,
                SETTINGS_NAME);
}

/* The base's files are held to the hashes that the identity covers. The manifest has a list too, and must agree. */
static bool hashes_check(const Package *package, const Json *in_manifest, Error *error)
{
    const Json *hashes = lora_base_hashes(package);
    if (!json_is(in_manifest, JSON_OBJECT))
        return fail(error, DECISOR_ERROR_MODEL, "%s: base must have files_sha256", MANIFEST_NAME);
    for (const JsonMember *entry = in_manifest->members; entry < in_manifest->members + in_manifest->count; entry++) {
        const Json *other = json_get_text(hashes, entry->key);
        if (other && text_compare(json_text(other), json_text(&entry->value)) != 0)
            return fail(error, DECISOR_ERROR_MODEL, "%s and %s differ on the SHA-256 of the base's %s", MANIFEST_NAME,
                        SETTINGS_NAME, entry->key.data);
    }
    return true;
}

bool lora_base_open(Package *package, Error *error)
{
    const PackageSource *own = &package->files.source;
    const Json *base = json_get(package->manifest, "base");
    const char *repository = json_string(json_get(base, "repo_id"));
    const char *revision = json_string(json_get(base, "revision"));
    if (!repository || !revision || !strchr(repository, '/') || !path_is_contained(repository))
        return fail(error, DECISOR_ERROR_MODEL, "%s: base must name a repo_id, as owner/model, and a revision",
                    MANIFEST_NAME);
    if (!adapter_config_check(package, error) || !hashes_check(package, json_get(base, "files_sha256"), error))
        return false;
    package->adapter_file = "adapter/adapter_model.safetensors";
    package->base_name = name_join(&package->arena, text_of(repository), "@");
    package->base_name = package->base_name ? name_join(&package->arena, text_of(package->base_name), revision) : NULL;
    PackageFiles *files = package_split_files(package);
    files->label = name_join(&package->arena, text_of(repository), "/");
    if (!package->base_name || !files->label)
        return fail_memory(error);
    if (!own->open_base)
        return fail(error, DECISOR_ERROR_MODEL, "the base model %s is out of reach here", package->base_name);
    return (own->open_base(own->base_context, package->base_name, &files->source, error) ||
            fail_within(error, "the base model, which `decisor pull %s` fetches",
                        own->pull_name ? own->pull_name : own->folder)) &&
           files_adopt_manifest(files, SETTINGS_NAME, lora_base_hashes(package), error);
}

static const Tensor *factor_require(const Package *package, const char *target, const char *factor, size_t rows,
                                    size_t columns, Error *error)
{
    Path name;
    return path_format(&name, error, "base_model.model.%s.%s.weight", target, factor)
               ? tensor_require(&package->adapter_tensors, name.text, SHAPE(rows, columns), error)
               : NULL;
}

static bool adapter_attach(Package *package, const char *target, Tensor *matrix, Error *error)
{
    const Json *contract = contract_of(package);
    uint64_t rank = 1;
    double alpha = 0;
    json_to_uint64(json_get(contract, "rank"), &rank);
    json_to_double(json_get(contract, "alpha"), &alpha);
    Adapter *adapter = arena_array(&package->arena, Adapter, 1);
    if (!adapter)
        return fail_memory(error);
    adapter->scale = (float)(alpha / (double)rank);
    matrix->adapter = adapter;
    return (adapter->down = factor_require(package, target, "lora_A", (size_t)rank, matrix->shape[1], error)) &&
           (adapter->up = factor_require(package, target, "lora_B", matrix->shape[0], (size_t)rank, error));
}

bool lora_attach(Package *package, Error *error)
{
    const Json *targets = json_get(contract_of(package), "target_modules");
    const char *prefix = backbone_prefix(&package->tensors);
    for (size_t i = 0; i < targets->count; i++) {
        const char *target = json_text(&targets->items[i]).data;
        Path name;
        if (!path_format(&name, error, "%s%s.weight", prefix, target))
            return false;
        const Tensor *matrix = name_starts_with(target, "layers.") ? tensor_find(&package->tensors, name.text) : NULL;
        if (!matrix || matrix->rank != 2 || matrix->quantization || matrix->adapter)
            return fail(error, DECISOR_ERROR_MODEL,
                        "%s: target_modules must name distinct, unquantized projections of the base, unlike \"%s\"",
                        SETTINGS_NAME, target);
        if (!adapter_attach(package, target, &package->tensors.tensors[matrix - package->tensors.tensors], error))
            return false;
    }
    package->format = "safetensors with LoRA";
    return package->adapter_tensors.count == 2 * targets->count ||
           fail(error, DECISOR_ERROR_MODEL, "%s: holds more than the two factors of each of the target_modules",
                package->adapter_file);
}
