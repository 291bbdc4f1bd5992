/* Reads of a file's bytes that cannot leave it. */
#ifndef DECISOR_MEDIA_BYTES_H
#define DECISOR_MEDIA_BYTES_H

#include "base/buffer.h"

/* Whether `bytes` holds `mark` at `offset`. */
static inline bool bytes_match(Text bytes, size_t offset, const char *mark, size_t length)
{
    return offset <= bytes.length && length <= bytes.length - offset && memcmp(bytes.data + offset, mark, length) == 0;
}

/* An unsigned number of up to 8 bytes; 0 when it does not lie inside `bytes`. */
static inline uint64_t bytes_number(Text bytes, size_t offset, size_t length, bool big_endian)
{
    if (offset > bytes.length || length > bytes.length - offset)
        return 0;
    uint64_t number = 0;
    for (size_t i = 0; i < length; i++)
        number = number << 8 | (uint8_t)bytes.data[offset + (big_endian ? i : length - 1 - i)];
    return number;
}

#endif
