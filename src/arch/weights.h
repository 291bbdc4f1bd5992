/* Binds a configured backbone to the tensors of its files. */
#ifndef DECISOR_ARCH_WEIGHTS_H
#define DECISOR_ARCH_WEIGHTS_H

#include "arch/backbone.h"

/* What the files put before "layers." and the language model's other names. */
const char *backbone_prefix(const TensorSet *tensors);

/* Finds every tensor, under whichever prefix the files use, checks its shape, and gives matrices their biases. Where
 * the files hold no part of the vision tower, the backbone loses it. */
bool backbone_bind(Backbone *backbone, TensorSet *tensors, Arena *arena, Error *error);

#endif
