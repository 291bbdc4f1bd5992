/* The ways that weights are stored in safetensors files. A format checks what config.json declares, before any weights
 * are fetched, and later turns the stored tensors into the ones that they stand for, under Transformers' names. */
#ifndef DECISOR_FORMAT_FORMAT_H
#define DECISOR_FORMAT_FORMAT_H

#include "base/json.h"
#include "format/quantization.h"

/* Refuses by name any quantization that `config` declares and no format reads. */
bool format_check(const Json *config, Error *error);

/* `config` has passed format_check(). `*name` is for users, such as "MLX 4-bit". */
bool format_assemble(const Json *config, TensorSet *set, const char **name, Arena *arena, Error *error);

/* What the formats share. */

/* That of the first quantized projection, else `plain`. An embedding is often stored otherwise than the rest. */
const char *format_name(const TensorSet *set, const char *plain);

bool name_starts_with(const char *name, const char *start);

/* Whether `name` ends in `ending`; if so, and `stem` is not NULL, that becomes the rest. */
bool name_ends_with(const char *name, const char *ending, Text *stem);
const char *name_join(Arena *arena, Text stem, const char *ending);
const Tensor *part_find(const TensorSet *set, Text stem, const char *ending);

/* The part, which must have this shape, and the integer or FP8 type `type_name`; or, for NULL, F32, BF16 or F16. */
const Tensor *part_require(const TensorSet *set, Text stem, const char *ending, const char *type_name, size_t rows,
                           size_t columns, Error *error);

bool groups_check(const Tensor *levels, size_t columns, size_t group, Error *error);

/* Makes `*matrix` the [rows][columns] weights that `levels` and `quantization` stand for, and names it `stem`.weight.
 */
bool matrix_assemble(Tensor *matrix, Text stem, const Tensor *levels, size_t rows, size_t columns,
                     Quantization quantization, Arena *arena, Error *error);

#endif
