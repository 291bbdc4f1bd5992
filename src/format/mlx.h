#ifndef DECISOR_FORMAT_MLX_H
#define DECISOR_FORMAT_MLX_H

#include "format/format.h"

/* An unquantized conversion has no declaration */
bool mlx_check(const Json *declaration, Error *error);
bool mlx_recognise(const TensorSet *set);
bool mlx_assemble(const Json *declaration, TensorSet *set, Arena *arena, Error *error);

#endif
