#ifndef DECISOR_FORMAT_COMPRESSED_TENSORS_H
#define DECISOR_FORMAT_COMPRESSED_TENSORS_H

#include "format/format.h"

bool compressed_check(const Json *declaration, Error *error);
bool compressed_assemble(const Json *declaration, TensorSet *set, Arena *arena, Error *error);

#endif
