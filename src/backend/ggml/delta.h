/* Gated DeltaNet over a prefix tree. */
#ifndef DECISOR_BACKEND_GGML_DELTA_H
#define DECISOR_BACKEND_GGML_DELTA_H

#include "backend/ggml/nodes.h"

/* Gives [tokens][value_heads * value_width]. */
Node *delta_add(const GraphBuilder *builder, size_t index, Node *normed);

#endif
