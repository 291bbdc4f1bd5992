#ifndef DECISOR_FORMAT_SAFETENSORS_H
#define DECISOR_FORMAT_SAFETENSORS_H

#include "format/tensor.h"

/* Adds a safetensors file's tensors to `set`, after checking that each lies inside the file. */
bool safetensors_read(Arena *arena, const MappedFile *file, const char *file_name, TensorSet *set, Error *error);

#endif
