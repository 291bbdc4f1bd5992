/* compressed-tensors: int4, FP8 and NVFP4. Which modules are quantized is told by their tensors, since writers and
 * runtimes disagree on how the declared `targets` match names. Activations are never quantized as declared: that is a
 * matter of the GPU's arithmetic, not of the model. */
#include <math.h>

#include "format/compressed_tensors.h"

enum { NIBBLES_IN_WORD = 8, NVFP4_GROUP = 16, MAX_GROUP = 1 << 16 };

typedef struct {
    const TensorSet *stored;
    const Json *weights; /* the declaration's */
    Arena *arena;
    Error *error;
} Assembly;

static size_t declared_count(const Json *weights, const char *field)
{
    uint64_t count = 0;
    return json_to_uint64(json_get(weights, field), &count) && count <= MAX_GROUP ? (size_t)count : 0;
}

static bool shape_check(const Assembly *assembly, Text stem, size_t rows, size_t columns)
{
    const Tensor *shape = part_find(assembly->stored, stem, ".weight_shape");
    int64_t wide[] = {(int64_t)rows, (int64_t)columns};
    int32_t narrow[] = {(int32_t)rows, (int32_t)columns};
    const char *stated = shape ? tensor_bytes(shape, assembly->arena, assembly->error) : NULL;
    if (!stated)
        return !shape;
    return (shape->bytes == sizeof wide && memcmp(stated, wide, sizeof wide) == 0) ||
           (shape->bytes == sizeof narrow && memcmp(stated, narrow, sizeof narrow) == 0) ||
           fail(assembly->error, DECISOR_ERROR_MODEL, "%s: tensor %s differs from the [%zu, %zu] that are packed",
                shape->file_name, shape->name, rows, columns);
}

static bool int4_assemble(const Assembly *assembly, Text stem, const Tensor *levels, Tensor *matrix)
{
    const TensorSet *stored = assembly->stored;
    Error *error = assembly->error;
    size_t rows = levels->shape[0];
    size_t columns = levels->shape[1] * NIBBLES_IN_WORD;
    Quantization quantization = {.format = "compressed-tensors int4", .bits = 4, .zero = 8};
    quantization.group = size_max(declared_count(assembly->weights, "group_size"), NIBBLES_IN_WORD);
    size_t groups = columns / quantization.group;
    if (!groups_check(levels, columns, quantization.group, error) || !shape_check(assembly, stem, rows, columns) ||
        !(quantization.scales = part_require(stored, stem, ".weight_scale", NULL, rows, groups, error)))
        return false;
    const Tensor *zeros = part_find(stored, stem, ".weight_zero_point");
    if (json_is(json_get(assembly->weights, "symmetric"), JSON_FALSE)) {
        if (!(zeros = part_require(stored, stem, ".weight_zero_point", "I32", divide_up(rows, NIBBLES_IN_WORD), groups,
                                   error)))
            return false;
        if (!(quantization.zeros = tensor_bytes(zeros, assembly->arena, error)))
            return false;
        quantization.zero_rows = NIBBLES_IN_WORD;
        quantization.zero_stride = groups * NIBBLES_IN_WORD;
    } else if (zeros) {
        return fail(error, DECISOR_ERROR_MODEL, "%s: holds tensor %s, but the weights are declared symmetric",
                    zeros->file_name, zeros->name);
    }
    return matrix_assemble(matrix, stem, levels, rows, columns, quantization, assembly->arena, error);
}

static bool fp8_assemble(const Assembly *assembly, Text stem, const Tensor *levels, Tensor *matrix)
{
    size_t rows = levels->shape[0];
    Quantization quantization = {
        .format = "compressed-tensors FP8", .kind = LEVELS_E4M3, .bits = 8, .group = levels->shape[1]};
    quantization.scales = part_require(assembly->stored, stem, ".weight_scale", NULL, rows, 1, assembly->error);
    return quantization.scales && matrix_assemble(matrix, stem, levels, rows, quantization.group, quantization,
                                                  assembly->arena, assembly->error);
}

static bool nvfp4_assemble(const Assembly *assembly, Text stem, const Tensor *levels, Tensor *matrix)
{
    Error *error = assembly->error;
    size_t rows = levels->shape[0];
    size_t columns = levels->shape[1] * 2;
    Quantization quantization = {
        .format = "compressed-tensors NVFP4", .kind = LEVELS_E2M1, .bits = 4, .group = NVFP4_GROUP};
    const Tensor *divisor = part_find(assembly->stored, stem, ".weight_global_scale");
    if (divisor && divisor->type <= ELEMENT_F16 && divisor->elements == 1 &&
        !tensor_read(divisor, 0, 1, &quantization.divisor, error))
        return false;
    if (!isfinite(quantization.divisor) || quantization.divisor <= 0)
        return fail(error, DECISOR_ERROR_MODEL, "%s: tensor %.*s.weight_global_scale must be one positive number",
                    levels->file_name, (int)stem.length, stem.data);
    return groups_check(levels, columns, NVFP4_GROUP, error) &&
           (quantization.scales =
                part_require(assembly->stored, stem, ".weight_scale", "F8_E4M3", rows, columns / NVFP4_GROUP, error)) &&
           matrix_assemble(matrix, stem, levels, rows, columns, quantization, assembly->arena, error);
}

typedef struct {
    const char *format, *number_type, *strategy; /* as declared */
    size_t bits;
    const char *levels_ending, *levels_type;
    bool (*assemble)(const Assembly *assembly, Text stem, const Tensor *levels, Tensor *matrix);
} CompressedScheme;

static const CompressedScheme schemes[] = {
    {"pack-quantized", "int", "group", 4, ".weight_packed", "I32", int4_assemble},
    {"float-quantized", "float", "channel", 8, ".weight", "F8_E4M3", fp8_assemble},
    {"nvfp4-pack-quantized", "float", "tensor_group", 4, ".weight_packed", "U8", nvfp4_assemble}};

static const CompressedScheme *scheme_find(const Json *declaration)
{
    for (size_t i = 0; i < COUNT_OF(schemes); i++)
        if (json_is_string(json_get(declaration, "format"), schemes[i].format))
            return &schemes[i];
    return NULL;
}

static const Json *only_group(const Json *declaration)
{
    const Json *groups = json_get(declaration, "config_groups");
    return json_is(groups, JSON_OBJECT) && groups->count == 1 ? &groups->members[0].value : NULL;
}

static bool weights_check(const Json *weights, const CompressedScheme *scheme, Error *error)
{
    if (declared_count(weights, "num_bits") != scheme->bits ||
        !json_is_string(json_get(weights, "type"), scheme->number_type))
        return fail(error, DECISOR_ERROR_MODEL,
                    "%zu-bit %s weights are not supported; %s must have num_bits %zu, type %s",
                    declared_count(weights, "num_bits"), json_text(json_get(weights, "type")).data, scheme->format,
                    scheme->bits, scheme->number_type);
    if (!json_is_string(json_get(weights, "strategy"), scheme->strategy))
        return fail(error, DECISOR_ERROR_MODEL, "strategy \"%s\" is not supported; %s must have \"%s\"",
                    json_text(json_get(weights, "strategy")).data, scheme->format, scheme->strategy);
    const Json *order = json_get(weights, "actorder");
    if (!json_is_falsy(order) && !json_is_string(order, "weight") && !json_is_string(order, "static"))
        return fail(error, DECISOR_ERROR_MODEL, "an actorder that needs g_idx is not supported; it must be \"weight\"");
    if (!json_is_falsy(json_get(weights, "dynamic")))
        return fail(error, DECISOR_ERROR_MODEL, "dynamic weights are not supported");
    if (scheme->assemble != int4_assemble)
        return !json_is(json_get(weights, "symmetric"), JSON_FALSE) ||
               fail(error, DECISOR_ERROR_MODEL, "%s weights must be symmetric", scheme->format);
    size_t group = declared_count(weights, "group_size");
    return (group > 0 && group % NIBBLES_IN_WORD == 0) ||
           fail(error, DECISOR_ERROR_MODEL, "group_size must be a multiple of 8, from 8 to 65,536");
}

bool compressed_check(const Json *declaration, Error *error)
{
    static const char *const unsupported[] = {"transform_config", "sparsity_config", "kv_cache_scheme"};
    const Json *method = json_get(declaration, "quant_method");
    if (!json_is_missing(method) && !json_is_string(method, "compressed-tensors"))
        return fail(error, DECISOR_ERROR_MODEL,
                    "quant_method \"%s\" is not supported; use a compressed-tensors conversion, or the original",
                    json_text(method).data);
    const CompressedScheme *scheme = scheme_find(declaration);
    if (!scheme)
        return fail(
            error, DECISOR_ERROR_MODEL,
            "format \"%s\" is not supported; it must be pack-quantized, float-quantized or nvfp4-pack-quantized",
            json_text(json_get(declaration, "format")).data);
    for (size_t i = 0; i < COUNT_OF(unsupported); i++)
        if (!json_is_falsy(json_get(declaration, unsupported[i])))
            return fail(error, DECISOR_ERROR_MODEL, "%s is not supported", unsupported[i]);
    const Json *group = only_group(declaration);
    if (!group)
        return fail(error, DECISOR_ERROR_MODEL, "config_groups must hold exactly one group");
    if (!json_is_missing(json_get(group, "output_activations")))
        return fail(error, DECISOR_ERROR_MODEL, "output_activations are not supported");
    if (scheme->assemble == int4_assemble && !json_is_missing(json_get(group, "input_activations")))
        return fail(error, DECISOR_ERROR_MODEL, "input_activations are not supported with int4 weights");
    return weights_check(json_get(group, "weights"), scheme, error);
}

static bool is_levels(const CompressedScheme *scheme, const Tensor *tensor, Text *stem)
{
    return tensor && name_ends_with(tensor->name, scheme->levels_ending, stem) &&
           (tensor->type == ELEMENT_E4M3 || strcmp(scheme->levels_ending, ".weight") != 0);
}

/* Whether the tensor only serves a module's levels; if so, `stem` is that module. */
static bool is_accessory(const Tensor *tensor, Text *stem)
{
    static const char *const endings[] = {".weight_scale",        ".weight_zero_point", ".weight_shape",
                                          ".weight_global_scale", ".input_scale",       ".input_global_scale"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (name_ends_with(tensor->name, endings[i], stem))
            return true;
    return false;
}

bool compressed_assemble(const Json *declaration, TensorSet *set, Arena *arena, Error *error)
{
    const CompressedScheme *scheme = scheme_find(declaration);
    Assembly assembly = {set, json_get(only_group(declaration), "weights"), arena, error};
    Tensor *tensors = arena_array(arena, Tensor, set->count);
    if (!tensors)
        return fail_memory(error);
    size_t count = 0;
    for (size_t i = 0; i < set->count; i++) {
        const Tensor *tensor = &set->tensors[i];
        Text stem;
        if (name_ends_with(tensor->name, ".weight_g_idx", NULL))
            return fail(error, DECISOR_ERROR_MODEL, "%s: tensor %s: columns grouped by g_idx are not supported",
                        tensor->file_name, tensor->name);
        if (is_levels(scheme, tensor, &stem)) {
            if (!part_require(set, stem, scheme->levels_ending, scheme->levels_type, tensor->shape[0], tensor->shape[1],
                              error) ||
                !scheme->assemble(&assembly, stem, tensor, &tensors[count++]))
                return false;
        } else if (!is_accessory(tensor, &stem)) {
            tensors[count++] = *tensor;
        } else if (!is_levels(scheme, part_find(set, stem, scheme->levels_ending), NULL)) {
            return fail(error, DECISOR_ERROR_MODEL, "%s: tensor %s has no %s weights beside it", tensor->file_name,
                        tensor->name, scheme->format);
        }
    }
    return tensor_set_make(tensors, count, set, error);
}
