/* Texts that are put aside and read again. Past a few megabytes they go to a temporary file, in TMPDIR or /tmp. */
#ifndef DECISOR_COMMANDS_EVAL_SPOOL_H
#define DECISOR_COMMANDS_EVAL_SPOOL_H

#include "base/file.h"

/* Starts zeroed. */
typedef struct {
    Buffer held;
    bool has_file;
    int descriptor;
    Path path;
    uint64_t file_bytes;
} Spool;

typedef struct {
    bool is_in_file;
    uint64_t offset;
    size_t length;
} SpoolEntry;

bool spool_add(Spool *spool, Text text, SpoolEntry *entry, Error *error);

/* Appends the entry's text. */
bool spool_read(const Spool *spool, SpoolEntry entry, Buffer *text, Error *error);
void spool_free(Spool *spool);

#endif
