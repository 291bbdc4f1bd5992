/* What Decisor works out from a model and keeps under DECISOR_CACHE: packed weights, tokenizer tables, file hashes.
 *
 * An entry's name is a digest of all that it depends on, so it cannot go stale, and it ends with a checksum, so damage
 * reads as absence. Keeping an entry is optional: where the folder cannot be written, it lives in memory. */
#ifndef DECISOR_BASE_DISK_CACHE_H
#define DECISOR_BASE_DISK_CACHE_H

#include "base/pool.h"
#include "base/sha256.h"
#include "base/system.h"

/* Starts zeroed. */
typedef struct {
    Text content; /* aligned to a page */
    MappedFile file;
    Digest key;    /* of the file */
    Region region; /* holds the content, writable, until it is stored */
} DiskCacheEntry;

bool disk_cache_folder(const char *kind, Path *folder, Error *error);

/* False when the entry is absent or damaged. `pool` may be NULL. */
bool disk_cache_load(DiskCacheEntry *entry, const char *kind, Digest key, Pool *pool);

/* Gives `bytes` zeroed bytes to fill, at derived->region.data. */
bool disk_cache_allocate(DiskCacheEntry *entry, size_t bytes, const char *purpose, Error *error);

/* Writes the entry and switches `content` to the file's mapping. On failure `content` stays in memory, and usable. */
bool disk_cache_store(DiskCacheEntry *entry, const char *kind, Digest key, Pool *pool, Error *error);

/* Allocates, fills and stores a small entry. Only running out of memory is a failure. */
bool disk_cache_keep(DiskCacheEntry *entry, const char *kind, Digest key, Text content, Error *error);

/* Whether an entry that is mapped, and has its size still, holds what it held. */
bool disk_cache_is_intact(const DiskCacheEntry *entry);

void disk_cache_free(DiskCacheEntry *entry);

#endif
