/* The encodings besides UTF-8 that people's tools save text in. The decoders append UTF-8. */
#ifndef DECISOR_APP_ENCODING_H
#define DECISOR_APP_ENCODING_H

#include "base/buffer.h"

/* A decoder, which takes its text in pieces of any size. */
typedef struct {
    bool is_big_endian;
    size_t bytes;
    uint32_t first_byte, high;
} Utf16;

bool utf16_detect(Text start, Utf16 *utf16);
bool utf16_decode(Utf16 *utf16, Text raw, Buffer *text, Error *error);
bool utf16_finish(const Utf16 *utf16, Error *error);

/* Fails where the text does not look Western. */
bool windows_1252_decode(Text raw, Buffer *text, Error *error);

#endif
