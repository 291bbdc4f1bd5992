/* A file or a pipe, read once from start to end. Gzip is unpacked, and UTF-16 becomes UTF-8. */
#ifndef DECISOR_APP_ROWS_STREAM_H
#define DECISOR_APP_ROWS_STREAM_H

#include <zlib.h>

#include "encoding.h"

/* Starts zeroed, and stays at one address. */
typedef struct {
    const char *name;
    int descriptor;
    bool is_open, has_ended;
    uint64_t size;       /* of a regular file; else 0 */
    uint64_t bytes_read; /* of that size */
    bool is_packed, is_inside_member;
    z_stream unpacker;
    bool knows_encoding, is_utf16;
    Utf16 utf16;
    Buffer raw, plain; /* before and after unpacking */
} Stream;

/* "-" is standard input. */
bool stream_open(Stream *stream, const char *path, Error *error);

/* Appends what one read gives, which may be nothing. */
bool stream_read(Stream *stream, Buffer *text, Error *error);

/* Whether stream_read() would return at once. */
bool stream_is_ready(const Stream *stream);
void stream_close(Stream *stream);

#endif
