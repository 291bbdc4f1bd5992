/* The one place that reads whole files which people write. */
#ifndef DECISOR_INPUT_TEXT_FILE_H
#define DECISOR_INPUT_TEXT_FILE_H

#include "base/buffer.h"

enum { MAX_STATE_MIB = 16, MAX_JSON_MIB = 512 };

typedef struct {
    const char *path;      /* "-" is standard input */
    const char *encoding;  /* of --encoding, or NULL */
    bool ignores_encoding; /* --encoding is about another file */
    size_t max_mib;
} TextFile;

/* Gives UTF-8 with "\n" line ends and no byte-order mark. */
bool text_file_read(TextFile file, Buffer *text, Error *error);

/* The same for JSON Lines, whose comment lines become empty. */
bool json_lines_file_read(const char *path, const char *encoding, Buffer *text, Error *error);

const char *text_file_name(const char *path);

#endif
