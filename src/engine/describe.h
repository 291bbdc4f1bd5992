#ifndef DECISOR_ENGINE_DESCRIBE_H
#define DECISOR_ENGINE_DESCRIBE_H

#include "engine/model.h"

/* As decisor_describe() gives it. */
void model_describe(const Model *model, Buffer *output);

#endif
