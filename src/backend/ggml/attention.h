/* Attention over all of a plan's keys at once; a mask keeps each token to its own row. */
#ifndef DECISOR_BACKEND_GGML_ATTENTION_H
#define DECISOR_BACKEND_GGML_ATTENTION_H

#include "backend/ggml/nodes.h"

typedef struct {
    Node *queries; /* [tokens][heads][head_dim] */
    Node *gates;   /* [tokens][heads][head_dim], or NULL */
} AttentionQueries;

/* Once a pass. */
void attention_add_masks(const GraphBuilder *builder);

/* Stores every token's key and value, loads those of saved prefixes, and saves new ones. */
AttentionQueries attention_add_projections(const GraphBuilder *builder, size_t index, Node *normed);

/* Gives a block's [count][heads * head_dim]. */
Node *attention_add_block(const GraphBuilder *builder, AttentionQueries queries, size_t index);

#endif
