#ifndef DECISOR_BASE_BASE64_H
#define DECISOR_BASE_BASE64_H

#include "base/buffer.h"

/* Takes the standard alphabet, padded, with no white space. `bytes` needs room for `text.length / 4 * 3`. */
bool base64_decode(Text text, char *bytes, size_t *length);

#endif
