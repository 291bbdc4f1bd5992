/* An ONNX conversion of a Decision 2.0 package: `decision2` in config.json marks it. It has no manifest, and its graph
 * holds the head and gives the dimensions. The graph is small, so it counts as settings and its data as weights. */
#include "arch/config.h"
#include "family/decision2/layout.h"
#include "family/decision2/onnx_tensors.h"
#include "family/registry.h"
#include "format/format.h"
#include "package/checkpoint.h"

enum { USUAL_ROW_LIMIT = 8192 };

/* The best of the variants that the conversion lists. */
static const char *graph_choose(const Json *listed)
{
    static const struct {
        const char *variant, *file;
    } known[] = {{"q8", "onnx/model_quantized.onnx"}, {"q4", "onnx/model_q4.onnx"}};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        for (size_t j = 0; json_is(listed, JSON_ARRAY) && j < listed->count; j++)
            if (json_is_string(&listed->items[j], known[i].variant))
                return known[i].file;
    return json_is_missing(listed) ? known[0].file : NULL;
}

static bool settings_read(Package *package, const Json *settings, Error *error)
{
    const Json *config = package->config;
    if (text_contains(json_text(json_get(config, "model_type")), "qwen3_5") ||
        json_get(config, "linear_num_key_heads") || json_get(json_get(config, "text_config"), "linear_num_key_heads"))
        return fail(error, DECISOR_ERROR_MODEL, ONNX_QWEN3_5_REFUSAL);
    if (settings->kind != JSON_OBJECT)
        return fail(error, DECISOR_ERROR_MODEL, "decision2 must be an object");
    package->row_limit = USUAL_ROW_LIMIT;
    const Json *limit = json_get(settings, "max_input_tokens");
    if (!json_is_missing(limit) && !row_limit_read(package, limit, error))
        return false;
    package->validated_limit = package->row_limit;
    const Json *offsets = decision2_settings(package)->score_offsets = json_get(settings, "score_bias");
    bool valid = json_is_missing(offsets) || offsets->kind == JSON_OBJECT;
    for (size_t i = 0; valid && json_is(offsets, JSON_OBJECT) && i < offsets->count; i++)
        valid = score_offsets_are_valid(&offsets->members[i], &offsets->members[i].value);
    return valid || fail(error, DECISOR_ERROR_MODEL, "score_bias must map level counts to that many numbers");
}

static void setting_copy(Buffer *text, const char *field, const Json *value, const char *fallback)
{
    json_add_key(text, field);
    if (json_is_missing(value))
        buffer_append_string(text, fallback);
    else
        json_write(text, value, JSON_COMPACT);
}

/* Writes the config.json that the graph implies, so that it meets the same checks as any other. */
static bool backbone_describe(Package *package, Error *error)
{
    const OnnxModel *model = decision2_settings(package)->onnx;
    const Json *theta = json_get(json_get(package->config, "rope_parameters"), "rope_theta");
    Buffer text = {0};
    buffer_append_string(&text, "{\"model_type\":\"qwen3\"");
    json_add_count(&text, "vocab_size", model->vocabulary);
    json_add_count(&text, "hidden_size", model->hidden);
    json_add_count(&text, "intermediate_size", model->intermediate);
    json_add_count(&text, "num_hidden_layers", model->layer_count);
    json_add_count(&text, "num_attention_heads", model->query_width / size_max(model->head_dim, 1));
    json_add_count(&text, "num_key_value_heads", model->key_width / size_max(model->head_dim, 1));
    json_add_count(&text, "head_dim", model->head_dim);
    json_add_count(&text, "max_position_embeddings", package->row_limit);
    setting_copy(&text, "rms_norm_eps", json_get(package->config, "rms_norm_eps"), "1e-6");
    setting_copy(&text, "rope_theta", theta ? theta : json_get(package->config, "rope_theta"), "1e6");
    buffer_append_string(&text, "}");
    bool ok =
        buffer_check(&text, error) &&
        (package->backbone_config = json_parse(&package->arena, buffer_text(&text), DECISOR_ERROR_MODEL, error)) &&
        backbone_configure(&package->backbone, package->backbone_config, &package->arena, error);
    buffer_free(&text);
    size_t head_dim = decision2_settings(package)->head_dim = model->readout_width;
    return (ok && ((head_dim > 0 && head_dim <= 1 << 16) ||
                   fail(error, DECISOR_ERROR_MODEL, "the head's width must be from 1 to 65,536"))) ||
           fail_within(error, "%s", model->graph.file_name);
}

static bool onnx_detect(Package *package, bool *is_match, Error *error)
{
    (void)error;
    *is_match = json_get(package->config, "decision2") != NULL;
    return true;
}

static bool onnx_read(Package *package, Error *error)
{
    const Json *settings = json_get(package->config, "decision2");
    if (!decision2_settings_create(package, error))
        return false;
    if (!settings_read(package, settings, error))
        return fail_within(error, "config.json");
    const char *name = graph_choose(json_get(settings, "dtypes"));
    if (!name)
        return fail(error, DECISOR_ERROR_MODEL,
                    "config.json: dtypes must list q8 or q4; no other variant is supported");
    const PackageFile *file = files_open(&package->files, name, error);
    if (!file || !package_name_derive(package, error))
        return false;
    OnnxModel *model = decision2_settings(package)->onnx = arena_array(&package->arena, OnnxModel, 1);
    if (!model)
        return fail_memory(error);
    return onnx_graph_read(&model->graph, (Text){file->mapping.data, file->mapping.size}, file->name, &package->arena,
                           error) &&
           onnx_trace(model, &package->arena, error) && backbone_describe(package, error);
}

static bool data_name_make(const OnnxConstant *constant, Path *name, Error *error)
{
    return path_is_contained(constant->location)
               ? path_format(name, error, "onnx/%s", constant->location)
               : fail(error, DECISOR_ERROR_MODEL, "%s: tensor %s: the file name \"%s\" leads out of the graph's folder",
                      constant->tensor.file_name, constant->tensor.name, constant->location);
}

static bool weights_fetch(Package *package, Error *error)
{
    const OnnxGraph *graph = &decision2_settings(package)->onnx->graph;
    const char *fetched = NULL;
    for (const OnnxConstant *constant = graph->constants; constant < graph->constants + graph->constant_count;
         constant++) {
        Path name;
        if (!constant->location || (fetched && strcmp(constant->location, fetched) == 0))
            continue;
        if (!data_name_make(constant, &name, error) || !files_fetch(&package->files, name.text, error))
            return false;
        fetched = constant->location;
    }
    return true;
}

/* Small constants, such as RoPE's frequencies, are kept at hand. */
static bool constant_find(Package *package, OnnxConstant *constant, Error *error)
{
    enum { SMALL_BYTES = 1024 };
    Path name;
    Tensor *tensor = &constant->tensor;
    const PackageFile *file = NULL;
    if (!data_name_make(constant, &name, error) || !(file = files_open_weights(&package->files, name.text, error)) ||
        !onnx_constant_place(constant, &file->mapping, file->name, error))
        return false;
    if (tensor->bytes > SMALL_BYTES)
        return true;
    tensor->data = tensor_bytes(tensor, &package->arena, error);
    tensor->file = NULL;
    return tensor->data != NULL;
}

static bool weights_load(Package *package, Error *error)
{
    const OnnxGraph *graph = &decision2_settings(package)->onnx->graph;
    for (OnnxConstant *constant = graph->constants; constant < graph->constants + graph->constant_count; constant++) {
        if (constant->location && !constant_find(package, constant, error))
            return false;
    }
    onnx_constants_apply(graph, &package->backbone);
    bool ok = onnx_tensors_make(decision2_settings(package)->onnx, &package->tensors, &package->head_tensors,
                                &package->arena, error);
    package->format = format_name(&package->tensors, "ONNX");
    return ok && package_bind(package, error);
}

const PackageLayout decision2_onnx_layout = {.family = &decision2_family,
                                             .converted_by = "ONNX",
                                             .detect = onnx_detect,
                                             .read = onnx_read,
                                             .fetch_weights = weights_fetch,
                                             .load_weights = weights_load};
