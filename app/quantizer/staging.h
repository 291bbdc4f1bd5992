/* A folder that appears only when it is complete. It is built under a hidden name beside its destination, and renamed.
 *
 * The builder holds a lock on the hidden folder. So one that nobody has locked was left by a process that was killed,
 * and the next attempt clears it. */
#ifndef DECISOR_QUANTIZER_STAGING_H
#define DECISOR_QUANTIZER_STAGING_H

#include "base/file.h"

/* Starts zeroed. */
typedef struct {
    Path destination, folder;
    int lock;
    bool is_locked;
    bool is_complete; /* and so not to be removed */
} Staging;

/* The destination must not exist, or be an empty folder. */
bool staging_open(Staging *staging, const char *destination, Error *error);

/* Fails if the disk plainly has no room for this much. */
bool staging_require(const Staging *staging, uint64_t bytes, Error *error);

typedef struct {
    Path shown; /* where it will be, for messages */
    int descriptor;
    bool is_open;
} StagedFile;

bool staged_file_create(StagedFile *file, const Staging *staging, const char *name, Error *error);
bool staged_file_write(const StagedFile *file, uint64_t offset, const void *bytes, size_t length, Error *error);

/* Waits for the disk, and closes the file. */
bool staged_file_finish(StagedFile *file, Error *error);
void staged_file_close(StagedFile *file);

bool staging_commit(Staging *staging, Error *error);

/* Removes what was not committed. */
void staging_close(Staging *staging);

#endif
