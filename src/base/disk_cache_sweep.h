/* Removes large entries of DECISOR_CACHE that nothing can use any more. A process that has one mapped keeps it.
 *
 * Beside such an entry lies a note of its format's version and of the file that it was made from. The note's date is
 * that of the entry's last use, to a day. */
#ifndef DECISOR_BASE_DISK_CACHE_SWEEP_H
#define DECISOR_BASE_DISK_CACHE_SWEEP_H

#include "base/disk_cache.h"

typedef struct {
    unsigned version;
    const char *path;
    FileStamp stamp;
} EntrySource;

/* Call it before the entry is loaded or stored. Failures are ignored, here and below. */
void disk_cache_note_use(const char *kind, Digest key, EntrySource source);

/* Removes the entries of earlier versions; those whose file has gone or changed, unless they were used in the last week
 * (by a process that sees other paths, say); and what a killed process left half written. */
void disk_cache_sweep(const char *kind, unsigned version);

uint64_t disk_cache_bytes(const char *kind);

#endif
