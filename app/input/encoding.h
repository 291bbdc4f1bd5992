/* Bytes to UTF-8, through iconv. A file is in the encoding that its byte-order mark or --encoding gives, else UTF-8. */
#ifndef DECISOR_INPUT_ENCODING_H
#define DECISOR_INPUT_ENCODING_H

#include <iconv.h>

#include "base/buffer.h"

enum { BYTE_ORDER_MARK_BYTES = 4 };

/* Starts zeroed. */
typedef struct {
    const char *name;
    bool is_marked;
    bool converts; /* it is not UTF-8 */
    bool is_wide;  /* its line breaks are not ASCII's bytes */
    iconv_t converter;
} TextDecoder;

/* `start` holds the file's first BYTE_ORDER_MARK_BYTES, or all that it has. `encoding` may be NULL. */
bool decoder_open(TextDecoder *decoder, Text start, const char *encoding, Error *error);

/* Appends the text, a mark included, and returns how many bytes it used: all, but for a character that is cut off when
 * more is to come. Bytes that do not fit become bytes that are not UTF-8, for the caller to find and place. */
size_t decoder_convert(TextDecoder *decoder, Text bytes, bool is_last, Buffer *text);

/* For such bytes. Always false. */
bool decoder_refuse(const TextDecoder *decoder, uint64_t line, Error *error);
void decoder_close(TextDecoder *decoder);

#endif
