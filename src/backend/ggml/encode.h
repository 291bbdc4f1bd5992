/* A matrix in one of ggml's types. */
#ifndef DECISOR_BACKEND_GGML_ENCODE_H
#define DECISOR_BACKEND_GGML_ENCODE_H

#include "backend/ggml/tensors.h"

/* The type that holds the package's own values; F16 if there is none. */
enum ggml_type matrix_own_type(const Tensor *matrix);

/* Writes it to `node`'s rows from `first_row` on. The node is of a float type, or of the matrix's own. */
bool matrix_upload(const Tensor *matrix, Node *node, size_t first_row, Pool *pool, Error *error);

#endif
