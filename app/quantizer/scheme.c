#include "quantizer/scheme.h"

#include "arch/architecture.h"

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
    if (!json_is_falsy(json_get(package->backbone_config, "quantization")))
        format = "MLX";
    if (package->layout->converted_by)
        format = package->layout->converted_by;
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

static void layer_describe(LinearGroup *linears, const LayerWeights *layer)
{
    const AttentionWeights *attention = &layer->attention;
    const DeltaWeights *delta = &layer->delta;
    if (layer->mixer == MIXER_ATTENTION)
        linears[LINEAR_MIXER_IN] =
            (LinearGroup){{attention->query, attention->key, attention->value}, .matrix_count = 3};
    else
        linears[LINEAR_MIXER_IN] =
            (LinearGroup){{delta->qkv, delta->gate}, .matrix_count = 2, .rates = {delta->decay, delta->beta}};
    linears[LINEAR_MIXER_OUT] = (LinearGroup){{layer->mixer_output}, .matrix_count = 1};
    linears[LINEAR_MLP_IN] = (LinearGroup){{layer->gate, layer->up}, .matrix_count = 2};
    linears[LINEAR_MLP_OUT] = (LinearGroup){{layer->down}, .matrix_count = 1};
    linears[LINEAR_MIXER_IN].norm = layer->mixer_norm.stored;
    linears[LINEAR_MLP_IN].norm = layer->mlp_norm.stored;
}

static void linear_admit(Scheme *scheme, LinearGroup *linear)
{
    linear->inputs = linear->matrices[0]->shape[1];
    linear->is_quantized = linear->inputs % SMALLEST_GROUP == 0;
    if (!linear->is_quantized) {
        scheme->unfit_count += linear->matrix_count;
        return;
    }
    scheme->quantized_count += linear->matrix_count;
    scheme->widest = size_max(scheme->widest, linear->inputs);
    while (linear->inputs % scheme->group != 0)
        scheme->group /= 2;
}

bool scheme_make(Scheme *scheme, const Package *package, Arena *arena, Error *error)
{
    const Backbone *backbone = &package->backbone;
    *scheme = (Scheme){.linear_count = backbone->layer_count * LINEAR_ROLES,
                       .group = LARGEST_GROUP,
                       .norm_offset = backbone->architecture->norm_offset};
    if (!scheme_check_source(package, error))
        return false;
    scheme->linears = arena_array(arena, LinearGroup, scheme->linear_count);
    if (!scheme->linears)
        return fail_memory(error);
    for (size_t i = 0; i < backbone->layer_count; i++)
        layer_describe(scheme->linears + i * LINEAR_ROLES, &backbone->layers[i]);
    for (size_t i = 0; i < scheme->linear_count; i++)
        linear_admit(scheme, &scheme->linears[i]);
    return scheme->quantized_count > 0 ||
           fail(error, DECISOR_ERROR_MODEL, "%s cannot be quantized: none of its widths is a multiple of %d",
                package->name, SMALLEST_GROUP);
}

/* Patterns, not names: a module's full name depends on the class that loads it. A width is the same in every layer. */
static void unfit_ignore(const Scheme *scheme, Buffer *text)
{
    for (const LinearGroup *linear = scheme->linears; linear < scheme->linears + scheme->linear_count; linear++) {
        for (size_t i = 0; !linear->is_quantized && i < linear->matrix_count; i++) {
            Text module = module_name(linear->matrices[i]);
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
