#ifndef DECISOR_BASE_UTF8_H
#define DECISOR_BASE_UTF8_H

#include <stddef.h>
#include <stdint.h>

/* Reads one code point and returns its length in bytes, or 0 when the bytes are not well-formed UTF-8. */
size_t utf8_decode(const char *bytes, size_t length, uint32_t *code_point);

/* Writes one code point and returns its length in bytes. */
size_t utf8_encode(uint32_t code_point, char bytes[4]);

/* The number of leading bytes that are well-formed UTF-8. */
size_t utf8_valid_length(const char *bytes, size_t length);

#endif
