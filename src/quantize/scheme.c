#include "quantize/scheme.h"

bool scheme_check_source(const Package *package, Error *error)
{
    if (package->base_name)
        return fail(error, DECISOR_ERROR_ARGUMENT,
                    "%s is a LoRA package, which cannot be quantized; merge the adapter into its base first, or run it "
                    "with --precision q4",
                    package->name);
    const char *format = package->format && strcmp(package->format, "safetensors") != 0 ? package->format : NULL;
    if (!json_is_falsy(json_get(package->backbone_config, "quantization_config")))
        format = "compressed-tensors";
    if (!json_is_falsy(json_get(package->backbone_config, "quantization")) ||
        package->backbone_files != &package->files)
        format = "MLX";
    if (package->onnx)
        format = "ONNX";
    return !format ||
           fail(error, DECISOR_ERROR_ARGUMENT,
                "%s is already quantized or converted (%s); quantize the float package that it was made from",
                package->name, format);
}

/* A matrix's name without ".weight". */
static Text module_name(const Tensor *matrix)
{
    return (Text){matrix->name, strlen(matrix->name) - strlen(".weight")};
}

/* A backbone holds its norms as plain factors, so their tensors are found by the name of the layer. */
static bool norm_find(SiteTensors *site, const Package *package, const LayerWeights *layer, const char *member,
                      Error *error)
{
    Path name;
    int prefix = (int)(strlen(layer->up->name) - strlen("mlp.up_proj.weight"));
    return path_format(&name, error, "%.*s%s.weight", prefix, layer->up->name, member) &&
           (site->norm = tensor_require(&package->tensors, name.text, SHAPE(package->backbone.hidden), error));
}

static bool layer_describe(SiteTensors *sites, const Package *package, const LayerWeights *layer, Error *error)
{
    const AttentionWeights *attention = &layer->attention;
    const DeltaWeights *delta = &layer->delta;
    if (layer->mixer == MIXER_ATTENTION)
        sites[SITE_MIXER_IN] = (SiteTensors){{attention->query, attention->key, attention->value}, .matrix_count = 3};
    else
        sites[SITE_MIXER_IN] =
            (SiteTensors){{delta->mixed, delta->gate}, .matrix_count = 2, .rates = {delta->decay, delta->strength}};
    sites[SITE_MIXER_OUT] = (SiteTensors){{layer->mixer_output}, .matrix_count = 1};
    sites[SITE_MLP_IN] = (SiteTensors){{layer->gate, layer->up}, .matrix_count = 2};
    sites[SITE_MLP_OUT] = (SiteTensors){{layer->down}, .matrix_count = 1};
    return norm_find(&sites[SITE_MIXER_IN], package, layer, "input_layernorm", error) &&
           norm_find(&sites[SITE_MLP_IN], package, layer, "post_attention_layernorm", error);
}

static void site_admit(Scheme *scheme, SiteTensors *site)
{
    site->inputs = site->matrices[0]->shape[1];
    site->is_quantized = site->inputs % SMALLEST_GROUP == 0;
    if (!site->is_quantized) {
        scheme->unfit_count += site->matrix_count;
        return;
    }
    scheme->quantized_count += site->matrix_count;
    scheme->widest = size_max(scheme->widest, site->inputs);
    while (site->inputs % scheme->group != 0)
        scheme->group /= 2;
}

bool scheme_make(Scheme *scheme, const Package *package, Arena *arena, Error *error)
{
    const Backbone *backbone = &package->backbone;
    *scheme = (Scheme){.site_count = backbone->layer_count * SITE_COUNT,
                       .group = LARGEST_GROUP,
                       .norm_offset = backbone->architecture == ARCHITECTURE_QWEN3_5 ? 1 : 0};
    if (!scheme_check_source(package, error))
        return false;
    scheme->sites = arena_array(arena, SiteTensors, scheme->site_count);
    if (!scheme->sites)
        return fail_memory(error);
    for (size_t i = 0; i < backbone->layer_count; i++)
        if (!layer_describe(scheme->sites + i * SITE_COUNT, package, &backbone->layers[i], error))
            return false;
    for (size_t i = 0; i < scheme->site_count; i++)
        site_admit(scheme, &scheme->sites[i]);
    return scheme->quantized_count > 0 ||
           fail(error, DECISOR_ERROR_MODEL, "%s cannot be quantized: none of its widths is a multiple of %d",
                package->name, SMALLEST_GROUP);
}

/* Patterns, not names: a module's full name depends on the class that loads it. A width is the same in every layer. */
static void unfit_ignore(const Scheme *scheme, Buffer *text)
{
    for (const SiteTensors *site = scheme->sites; site < scheme->sites + scheme->site_count; site++) {
        for (size_t i = 0; !site->is_quantized && i < site->matrix_count; i++) {
            Text module = module_name(site->matrices[i]);
            size_t start = module.length;
            while (start > 0 && module.data[start - 1] != '.')
                start--;
            Buffer pattern = {0};
            buffer_printf(&pattern, ",\"re:.*[.]%.*s$\"", (int)(module.length - start), module.data + start);
            text->failed |= pattern.failed;
            if (!pattern.failed && !text_contains(buffer_text(text), pattern.data))
                buffer_append_text(text, buffer_text(&pattern));
            buffer_free(&pattern);
        }
    }
}

void scheme_declare(const Scheme *scheme, Buffer *text)
{
    buffer_printf(text,
                  "{\"quant_method\":\"compressed-tensors\",\"format\":\"pack-quantized\","
                  "\"quantization_status\":\"compressed\",\"config_groups\":{\"group_0\":{"
                  "\"targets\":[\"Linear\"],\"format\":\"pack-quantized\",\"weights\":{\"num_bits\":4,\"type\":\"int\","
                  "\"strategy\":\"group\",\"group_size\":%zu,\"symmetric\":false,\"dynamic\":false},"
                  "\"input_activations\":null,\"output_activations\":null}},"
                  "\"ignore\":[\"lm_head\",\"re:.*[.]in_proj_[ab]$\",\"re:.*visual[.].*\",\"re:mtp[.].*\"",
                  scheme->group);
    unfit_ignore(scheme, text);
    buffer_append_string(text, "]}");
}
