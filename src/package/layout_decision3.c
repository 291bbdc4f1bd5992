/* A Decision 3.0 package: a Transformers checkpoint, with decision_config.json, a readout, and usually a manifest. */
#include "package/layout.h"

enum { CODE_COUNT = 255, LONGEST_ROW = 262144 };

static bool refuse(Error *error, const char *rule)
{
    return fail(error, DECISOR_ERROR_MODEL, "%s: %s", SETTINGS_NAME, rule);
}

static bool mask_read(Package *package, Error *error)
{
    static const char *const modes[] = {[MASK_CAUSAL] = "causal",
                                        [MASK_PREFIX_CAUSAL] = "prefix_causal",
                                        [MASK_PREFIX_BIDIR] = "prefix_bidir",
                                        [MASK_NONCAUSAL] = "noncausal_full_attention"};
    const Json *mode = json_get(package->settings, "attention_mode");
    for (package->mask = MASK_CAUSAL; package->mask <= MASK_NONCAUSAL; package->mask++)
        if (!mode || json_is_string(mode, modes[package->mask]))
            return true;
    return refuse(error, "attention_mode must be noncausal_full_attention, prefix_bidir, prefix_causal or causal");
}

static bool length_read(const Json *settings, const char *field, size_t *length, Error *error)
{
    uint64_t number = *length;
    const Json *value = json_get(settings, field);
    if (!json_is_missing(value) && (!json_to_uint64(value, &number) || number < 16 || number > 1 << 24))
        return fail(error, DECISOR_ERROR_MODEL, "%s: %s must be null or an integer from 16 to 16,777,216",
                    SETTINGS_NAME, field);
    *length = (size_t)number;
    return true;
}

static bool limits_read(Package *package, Error *error)
{
    package->row_limit = package->validated_limit = LONGEST_ROW;
    package->usage_limit = package->mask == MASK_NONCAUSAL ? 0 : LONGEST_ROW;
    bool ok = length_read(package->settings, "max_length", &package->row_limit, error) &&
              length_read(package->settings, "validated_length", &package->validated_limit, error);
    package->validated_limit = size_min(package->validated_limit, package->row_limit);
    return ok;
}

static bool is_temperature(const Json *value)
{
    double number = 0;
    return json_to_double(value, &number) && number > 0;
}

static bool temperatures_check(const Json *settings, Error *error)
{
    if (json_get(settings, "temperature") && !is_temperature(json_get(settings, "temperature")))
        return refuse(error, "temperature must be a number above 0");
    const Json *table = json_get(settings, "temperature_by_questions");
    if (json_is_missing(table))
        return true;
    const Json *bounds = json_get(table, "max_questions");
    const Json *values = json_get(table, "temperature");
    bool valid = json_is(bounds, JSON_ARRAY) && json_is(values, JSON_ARRAY) && table->count == 2 &&
                 values->count == bounds->count + 1;
    uint64_t before = 0;
    for (size_t i = 0; valid && i < values->count; i++) {
        uint64_t bound = UINT64_MAX;
        valid = is_temperature(&values->items[i]) &&
                (i == bounds->count || json_to_uint64(&bounds->items[i], &bound)) && bound > before;
        before = bound;
    }
    return valid || refuse(error, "temperature_by_questions must hold rising max_questions, and one temperature more");
}

static bool codes_check(const Json *settings, Error *error)
{
    const Json *codes = json_get(settings, "codes");
    const Json *ids = json_get(settings, "token_ids");
    bool valid = json_is(codes, JSON_ARRAY) && json_is(ids, JSON_ARRAY) && codes->count == CODE_COUNT &&
                 ids->count == CODE_COUNT;
    for (size_t i = 0; valid && i < CODE_COUNT; i++) {
        valid = json_string(&codes->items[i]) && codes->items[i].count > 0 && ids->items[i].kind == JSON_INTEGER;
        for (size_t j = 0; valid && j < i; j++)
            valid = strcmp(codes->items[i].text, codes->items[j].text) != 0 &&
                    strcmp(ids->items[i].text, ids->items[j].text) != 0;
    }
    return valid || refuse(error, "codes and token_ids must be 255 distinct strings and 255 distinct integers");
}

static bool settings_check(Package *package, Error *error)
{
    const Json *settings = package->settings;
    const Json *readout_type = json_get(settings, "readout_dtype");
    if (!integer_equals(json_get(settings, "format_version"), 1))
        return refuse(error, "format_version must be 1");
    if (readout_type && !json_is_string(readout_type, "float32") && !json_is_string(readout_type, "bfloat16"))
        return refuse(error, "readout_dtype must be float32 or bfloat16");
    return field_expect_if_present(settings, SETTINGS_NAME, "pooling", "last", error) &&
           field_expect_if_present(settings, SETTINGS_NAME, "prompt_layout", "header-v1", error) &&
           mask_read(package, error) && limits_read(package, error) && temperatures_check(settings, error) &&
           codes_check(settings, error);
}

static bool name_is_in_identity(const char *name)
{
    const char *ending = strchr(name, '/') ? NULL : strrchr(name, '.');
    return (ending && strcmp(ending, ".safetensors") == 0) || strcmp(name, "tokenizer.json") == 0 ||
           strcmp(name, "tokenizer_config.json") == 0 || strcmp(name, "chat_template.jinja") == 0;
}

static bool identity_check(Package *package, Error *error)
{
    static const char *const fields[] = {"format_version", "format_id",
                                         "prompt",         "base_model",
                                         "revision",       "codes",
                                         "token_ids",      "temperature",
                                         "attention_mode", "pooling",
                                         "max_length",     "readout_dtype",
                                         "prompt_layout",  "temperature_by_questions"};
    JsonMember decision[COUNT_OF(fields)];
    JsonMember parts[] = {{text_of("decision"), {JSON_OBJECT, 0, .members = decision}}, {.key = text_of("files")}};
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        const Json *value = json_get(package->settings, fields[i]);
        if (value)
            decision[parts[0].value.count++] = (JsonMember){text_of(fields[i]), *value};
    }
    return manifest_select(package, name_is_in_identity, &parts[1].value, error) &&
           manifest_check_identity(package, &(Json){JSON_OBJECT, COUNT_OF(parts), .members = parts}, true, error);
}

bool decision3_layout_read(Package *package, Error *error)
{
    package->kind = PACKAGE_DECISION3;
    package->head_file = READOUT_NAME;
    bool has_manifest = package->files.source.manifest_sha256 != NULL;
    if ((!has_manifest && !files_probe(&package->files, MANIFEST_NAME, &has_manifest, error)) ||
        (has_manifest && !manifest_read(package, "d3-package-manifest/1", error)))
        return false;
    package->settings = files_read_json(&package->files, SETTINGS_NAME, error);
    return package->settings &&
           field_expect(package->settings, SETTINGS_NAME, "format_id", "d3-code-readout-v1", error) &&
           field_expect(package->settings, SETTINGS_NAME, "prompt", "d3", error) && checkpoint_read(package, error) &&
           settings_check(package, error) && (!has_manifest || identity_check(package, error));
}

bool decision3_counts_check(const Package *package, Error *error)
{
    const Backbone *backbone = &package->backbone;
    const Json *counts = json_get(package->manifest, "parameters");
    uint64_t readout = tensor_set_elements(&package->head_tensors);
    return !package->manifest ||
           (manifest_expect_count(counts, "text", backbone->parameters, error) &&
            manifest_expect_count(counts, "vision", backbone->tower ? backbone->tower->parameters : 0, error) &&
            manifest_expect_count(counts, "readout", readout, error) &&
            manifest_expect_count(counts, "loaded", tensor_set_elements(&package->tensors) + readout, error));
}
