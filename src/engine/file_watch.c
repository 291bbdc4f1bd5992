#include "engine/file_watch.h"

typedef struct {
    const char *name;
    const MappedFile *mapping;
    FileStamp stamp;             /* when the content was last known to be right */
    const Digest *digest;        /* of a package's file */
    const DiskCacheEntry *entry; /* otherwise */
} WatchedFile;

static void entry_add(FileWatch *watch, const char *name, const DiskCacheEntry *entry)
{
    WatchedFile file = {name, &entry->file, entry->file.stamp, NULL, entry};
    if (entry->file.data)
        buffer_append(&watch->files, &file, sizeof file);
}

/* These are read while the model opens, and never again. */
static bool holds_settings(const PackageFile *file)
{
    const char *ending = strrchr(file->name, '.');
    return ending && (strcmp(ending, ".json") == 0 || strcmp(ending, ".jinja") == 0);
}

bool file_watch_start(FileWatch *watch, const Model *model, Error *error)
{
    for (const PackageFile *file = model->package.files.opened; file; file = file->next) {
        WatchedFile watched = {file->name, &file->mapping, file->mapping.stamp, &file->digest, NULL};
        if (!holds_settings(file))
            buffer_append(&watch->files, &watched, sizeof watched);
    }
    entry_add(watch, "the file of packed weights in DECISOR_CACHE", &model->packed);
    entry_add(watch, "the tokenizer's file in DECISOR_CACHE", &model->tokenizer_tables);
    return buffer_check(&watch->files, error);
}

static bool file_check(WatchedFile *file, Error *error)
{
    FileStamp stamp;
    if (!file_stamp_read(file->mapping, &stamp, error))
        return fail_within(error, "%s", file->name);
    if (memcmp(&stamp, &file->stamp, sizeof stamp) == 0)
        return true;
    bool is_settled = stamp_is_settled(stamp);
    bool is_intact = stamp.size == file->stamp.size;
    if (is_intact && file->entry) {
        is_intact = disk_cache_is_intact(file->entry);
    } else if (is_intact) {
        Digest digest;
        if (!sha256_of_file(file->mapping, file->name, (Progress){0}, &digest, error))
            return false;
        is_intact = strcmp(digest.hex, file->digest->hex) == 0;
    }
    if (is_settled)
        file->stamp = stamp;
    return is_intact || fail(error, DECISOR_ERROR_SYSTEM,
                             "%s was changed while the model was open; load the model again, and in future write new "
                             "weights under another name and rename them",
                             file->name);
}

void file_watch_check(FileWatch *watch)
{
    WatchedFile *files = (void *)watch->files.data;
    for (size_t i = 0; watch->fault.status == DECISOR_OK && i < watch->files.length / sizeof *files; i++)
        (void)file_check(&files[i], &watch->fault);
}

void file_watch_free(FileWatch *watch)
{
    buffer_free(&watch->files);
}
