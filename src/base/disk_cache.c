#include "base/disk_cache.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/arena.h"

enum { CHUNK_BYTES = 1 << 20, LANES = 8 };

typedef struct {
    Text content;
    _Atomic uint64_t sum;
} Checksum;

/* One to one in each argument, so a change to any one word changes the result. */
static uint64_t mix(uint64_t state, uint64_t word)
{
    state = (state ^ word) * UINT64_C(0x9E3779B97F4A7C15);
    return state << 29 | state >> 35;
}

static void checksum_add_chunk(void *context, size_t chunk, size_t thread)
{
    (void)thread;
    Checksum *checksum = context;
    const char *at = checksum->content.data + chunk * CHUNK_BYTES;
    const char *end = at + size_min(checksum->content.length - chunk * CHUNK_BYTES, CHUNK_BYTES);
    uint64_t lanes[LANES] = {1, 2, 3, 4, 5, 6, 7, 8};
    for (; (size_t)(end - at) >= sizeof lanes; at += sizeof lanes) {
#pragma GCC unroll 8
        for (size_t lane = 0; lane < LANES; lane++) {
            uint64_t word = 0;
            memcpy(&word, at + lane * sizeof word, sizeof word);
            lanes[lane] = mix(lanes[lane], word);
        }
    }
    uint64_t state = chunk;
    for (size_t lane = 0; lane < LANES; lane++)
        state = mix(state, lanes[lane]);
    for (; at < end; at++)
        state = mix(state, (uint8_t)*at);
    atomic_fetch_add(&checksum->sum, state);
}

/* Finds damage, not tampering, at the speed of memory: it runs over the packed weights at every start. */
static uint64_t checksum_of(Text content, Digest key, Pool *pool)
{
    uint64_t seed = 0;
    memcpy(&seed, key.hex, sizeof seed);
    Checksum checksum = {content, mix(seed, content.length)};
    size_t chunks = divide_up(content.length, CHUNK_BYTES);
    if (pool)
        pool_run(pool, chunks, checksum_add_chunk, &checksum);
    for (size_t chunk = 0; !pool && chunk < chunks; chunk++)
        checksum_add_chunk(&checksum, chunk, 0);
    return checksum.sum;
}

static bool checksum_follows(Text content, Digest key, Pool *pool)
{
    uint64_t stored = 0;
    memcpy(&stored, content.data + content.length, sizeof stored);
    return stored == checksum_of(content, key, pool);
}

bool disk_cache_is_intact(const DiskCacheEntry *entry)
{
    return checksum_follows(entry->content, entry->key, NULL);
}

bool disk_cache_folder(const char *kind, Path *folder, Error *error)
{
    const char *root = getenv("DECISOR_CACHE");
    Path user;
    return root && *root
               ? path_format(folder, error, "%s/%s", root, kind)
               : path_of_user_cache(&user, error) && path_format(folder, error, "%s/decisor/%s", user.text, kind);
}

static bool entry_locate(const char *kind, Digest key, Path *folder, Path *file, Error *error)
{
    return disk_cache_folder(kind, folder, error) && path_format(file, error, "%s/%s", folder->text, key.hex);
}

bool disk_cache_load(DiskCacheEntry *entry, const char *kind, Digest key, Pool *pool)
{
    Path folder;
    Path path;
    Error ignored;
    MappedFile file;
    if (!entry_locate(kind, key, &folder, &path, &ignored) || !file_map(path.text, &file, &ignored))
        return false;
    if (file.size >= sizeof(uint64_t)) {
        Text content = {file.data, file.size - sizeof(uint64_t)};
        if (checksum_follows(content, key, pool)) {
            *entry = (DiskCacheEntry){.content = content, .file = file, .key = key};
            return true;
        }
    }
    file_unmap(&file);
    return false;
}

bool disk_cache_allocate(DiskCacheEntry *entry, size_t bytes, const char *purpose, Error *error)
{
    if (!region_allocate(&entry->region, bytes + sizeof(uint64_t), purpose, error))
        return false;
    entry->content = (Text){entry->region.data, bytes};
    return true;
}

bool disk_cache_store(DiskCacheEntry *entry, const char *kind, Digest key, Pool *pool, Error *error)
{
    uint64_t checksum = checksum_of(entry->content, key, pool);
    memcpy(entry->region.data + entry->content.length, &checksum, sizeof checksum);
    Text whole = {entry->region.data, entry->content.length + sizeof checksum};
    Path folder;
    Path path;
    if (!entry_locate(kind, key, &folder, &path, error) || !folder_create(folder.text, error) ||
        !file_replace(path.text, whole, error))
        return false;
    if (!FILES_ARE_MAPPED)
        return true;
    if (!file_map(path.text, &entry->file, error))
        return false;
    if (entry->file.size != whole.length) {
        file_unmap(&entry->file);
        return fail(error, DECISOR_ERROR_SYSTEM, "%s changed while it was written", path.text);
    }
    region_free(&entry->region);
    entry->content.data = entry->file.data;
    entry->key = key;
    return true;
}

bool disk_cache_keep(DiskCacheEntry *entry, const char *kind, Digest key, Text content, Error *error)
{
    if (!disk_cache_allocate(entry, content.length, "load the model", error))
        return false;
    memcpy(entry->region.data, content.data, content.length);
    Error ignored;
    (void)disk_cache_store(entry, kind, key, NULL, &ignored);
    return true;
}

void disk_cache_free(DiskCacheEntry *entry)
{
    file_unmap(&entry->file);
    region_free(&entry->region);
    *entry = (DiskCacheEntry){0};
}
