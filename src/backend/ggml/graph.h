/* The forward pass, as ggml's nodes. */
#ifndef DECISOR_BACKEND_GGML_GRAPH_H
#define DECISOR_BACKEND_GGML_GRAPH_H

#include "backend/ggml/nodes.h"

/* For one layer, with room to spare: ggml aborts when it runs out. */
size_t graph_node_limit(const PassShape *shape);

void graph_build(const GraphBuilder *builder, size_t first_layer, size_t end_layer);

#endif
