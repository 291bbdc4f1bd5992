#include "format/format.h"

#include "format/compressed_tensors.h"
#include "format/mlx.h"

#include <stdio.h>

/* Transformers also looks in the text model's own settings. */
static const Json *declaration_find(const Json *config, const char *field)
{
    const Json *found = json_get(config, field);
    found = json_is_falsy(found) ? json_get(json_get(config, "text_config"), field) : found;
    return json_is_falsy(found) ? NULL : found;
}

bool format_check(const Json *config, Error *error)
{
    /* MLX repeats its own field under Transformers' name. */
    const Json *declaration = declaration_find(config, "quantization");
    if (declaration)
        return mlx_check(declaration, error) || fail_within(error, "quantization");
    declaration = declaration_find(config, "quantization_config");
    return !declaration || compressed_check(declaration, error) || fail_within(error, "quantization_config");
}

const char *format_name(const TensorSet *set, const char *plain)
{
    for (const Tensor *tensor = set->tensors; tensor < set->tensors + set->count; tensor++)
        if (tensor->quantization && strstr(tensor->name, "layers."))
            return tensor->quantization->format;
    return plain;
}

bool format_assemble(const Json *config, TensorSet *set, const char **name, Arena *arena, Error *error)
{
    const Json *affine = declaration_find(config, "quantization");
    const Json *compressed = declaration_find(config, "quantization_config");
    bool is_mlx = affine || (!compressed && mlx_recognise(set));
    bool ok = is_mlx ? mlx_assemble(affine, set, arena, error)
                     : !compressed || compressed_assemble(compressed, set, arena, error);
    *name = format_name(set, is_mlx ? "MLX" : "safetensors");
    return ok;
}

bool name_starts_with(const char *name, const char *start)
{
    return strncmp(name, start, strlen(start)) == 0;
}

bool name_ends_with(const char *name, const char *ending, Text *stem)
{
    size_t length = strlen(name);
    if (length < strlen(ending) || strcmp(name + length - strlen(ending), ending) != 0)
        return false;
    if (stem)
        *stem = (Text){name, length - strlen(ending)};
    return true;
}

const char *name_join(Arena *arena, Text stem, const char *ending)
{
    char *name = arena_array(arena, char, stem.length + strlen(ending) + 1);
    if (name) {
        memcpy(name, stem.data, stem.length);
        memcpy(name + stem.length, ending, strlen(ending) + 1);
    }
    return name;
}

const Tensor *part_find(const TensorSet *set, Text stem, const char *ending)
{
    char name[512];
    if (stem.length + strlen(ending) >= sizeof name)
        return NULL;
    (void)snprintf(name, sizeof name, "%.*s%s", (int)stem.length, stem.data, ending);
    return tensor_find(set, name);
}

const Tensor *part_require(const TensorSet *set, Text stem, const char *ending, const char *type_name, size_t rows,
                           size_t columns, Error *error)
{
    const Tensor *part = part_find(set, stem, ending);
    if (!part)
        error_set(error, DECISOR_ERROR_MODEL, "tensor %.*s%s is missing from the weights", (int)stem.length, stem.data,
                  ending);
    else if (type_name ? strcmp(part->type_name, type_name) != 0 : part->type > ELEMENT_F16)
        error_set(error, DECISOR_ERROR_MODEL, "%s: tensor %s has type %s, but must be %s", part->file_name, part->name,
                  part->type_name, type_name ? type_name : "F32, BF16 or F16");
    else if (part->rank != 2 || part->shape[0] != rows || part->shape[1] != columns || part->elements == 0)
        error_set(error, DECISOR_ERROR_MODEL,
                  "%s: the shape of tensor %s does not fit the declared quantization, which calls for [%zu, %zu]",
                  part->file_name, part->name, rows, columns);
    else
        return part;
    return NULL;
}

bool groups_check(const Tensor *levels, size_t columns, size_t group, Error *error)
{
    return columns % group == 0 ||
           fail(error, DECISOR_ERROR_MODEL, "%s: tensor %s has %zu inputs, which groups of %zu do not divide",
                levels->file_name, levels->name, columns, group);
}

bool matrix_assemble(Tensor *matrix, Text stem, const Tensor *levels, size_t rows, size_t columns,
                     Quantization quantization, Arena *arena, Error *error)
{
    Quantization *kept = arena_array(arena, Quantization, 1);
    const char *name = name_join(arena, stem, ".weight");
    if (!kept || !name)
        return fail_memory(error);
    *kept = quantization;
    kept->row_bytes = levels->bytes / rows;
    kept->divisor = quantization.divisor == 0 ? 1 : quantization.divisor;
    *matrix = (Tensor){.name = name,
                       .file_name = levels->file_name,
                       .type_name = quantization.format,
                       .type = ELEMENT_OTHER,
                       .rank = 2,
                       .shape = {rows, columns},
                       .elements = rows * columns,
                       .data = levels->data,
                       .bytes = levels->bytes,
                       .offset = levels->offset,
                       .file = levels->file,
                       .quantization = kept};
    return true;
}
