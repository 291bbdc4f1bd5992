/* A file or a pipe, read once from start to end. Gzip is unpacked. A wide encoding such as UTF-16 becomes UTF-8, so
 * that lines can be cut; any other is left to the reader of lines, whose checksums are then those of the file's bytes.
 */
#ifndef DECISOR_INPUT_ROWS_STREAM_H
#define DECISOR_INPUT_ROWS_STREAM_H

#include <zlib.h>

#include "input/encoding.h"

/* Starts zeroed, and stays at one address. */
typedef struct {
    const char *path, *name;
    int descriptor;
    bool is_open, has_ended;
    bool is_fresh;       /* `plain` holds what was read in opening it */
    uint64_t size;       /* of a regular file; else 0 */
    uint64_t bytes_read; /* of that size */
    bool is_packed, is_inside_member;
    z_stream unpacker;
    TextDecoder decoder;
    Buffer raw, plain; /* before and after unpacking */
} Stream;

/* "-" is standard input. `encoding` may be NULL. */
bool stream_open(Stream *stream, const char *path, const char *encoding, Error *error);

/* Appends what one read gives, which may be nothing. */
bool stream_read(Stream *stream, Buffer *text, Error *error);

/* Whether stream_read() would return at once. */
bool stream_is_ready(const Stream *stream);

/* Whether it is a file that can be opened and read once more. */
bool stream_is_file(const Stream *stream);
void stream_close(Stream *stream);

#endif
