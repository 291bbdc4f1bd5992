#include "base/disk_cache_sweep.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define NOTE_ENDING ".source"

enum { DAY_SECONDS = 24 * 60 * 60, KEY_DIGITS = 64 };

/* Infinite for a file that is not there. */
static double age_in_days(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? difftime(time(NULL), status.st_mtime) / DAY_SECONDS : 1e300;
}

void disk_cache_note_use(const char *kind, Digest key, EntrySource source)
{
    Path folder;
    Path note;
    Path real;
    Path text;
    Error ignored;
    if (!disk_cache_folder(kind, &folder, &ignored) || !realpath(source.path, real.text) ||
        !path_format(&note, &ignored, "%s/%s" NOTE_ENDING, folder.text, key.hex) ||
        !path_format(&text, &ignored, "%u %" PRIu64 " %" PRIu64 " %s", source.version, source.stamp.size,
                     source.stamp.modified_ns / 1000000000, real.text))
        return;
    Buffer known = {0};
    bool is_current = age_in_days(note.text) <= 1 && file_read(note.text, &known, &ignored) &&
                      text_is(buffer_text(&known), text.text);
    buffer_free(&known);
    if (!is_current && folder_create(folder.text, &ignored))
        (void)file_replace(note.text, text_of(text.text), &ignored);
}

static bool source_is_gone(char *facts)
{
    uint64_t size = strtoull(facts, &facts, 10);
    uint64_t modified = strtoull(facts, &facts, 10);
    struct stat status;
    if (*facts != ' ' || stat(facts + 1, &status) != 0)
        return *facts != ' ' || errno == ENOENT || errno == ENOTDIR;
    return (uint64_t)status.st_size != size || (uint64_t)status.st_mtime != modified;
}

/* Entries from before there were notes have none. */
static bool entry_is_useless(const char *note, unsigned version)
{
    Buffer text = {0};
    Error ignored;
    char *rest = NULL;
    bool is_useless = !file_exists(note);
    if (!is_useless && file_read(note, &text, &ignored) && text.length > 0)
        is_useless = strtoul(text.data, &rest, 10) < version || (age_in_days(note) > 7 && source_is_gone(rest));
    buffer_free(&text);
    return is_useless;
}

static void file_sweep(const char *folder, const char *name, unsigned version)
{
    Path path;
    Path note;
    Error ignored;
    if (strspn(name, "0123456789abcdef") != KEY_DIGITS || !path_format(&path, &ignored, "%s/%s", folder, name) ||
        !path_format(&note, &ignored, "%s/%.*s" NOTE_ENDING, folder, KEY_DIGITS, name))
        return;
    const char *ending = strrchr(name, '.');
    bool is_unfinished = ending && strcmp(ending, ".tmp") == 0;
    if (is_unfinished ? age_in_days(path.text) > 1 : entry_is_useless(note.text, version))
        unlink(path.text);
}

static DIR *folder_open(const char *kind, Path *folder)
{
    Error ignored;
    return disk_cache_folder(kind, folder, &ignored) ? opendir(folder->text) : NULL;
}

void disk_cache_sweep(const char *kind, unsigned version)
{
    Path folder;
    DIR *files = folder_open(kind, &folder);
    if (!files)
        return;
    for (const struct dirent *file = readdir(files); file; file = readdir(files))
        file_sweep(folder.text, file->d_name, version);
    closedir(files);
}

uint64_t disk_cache_bytes(const char *kind)
{
    Path folder;
    DIR *files = folder_open(kind, &folder);
    if (!files)
        return 0;
    uint64_t bytes = 0;
    struct stat status;
    for (const struct dirent *file = readdir(files); file; file = readdir(files))
        if (fstatat(dirfd(files), file->d_name, &status, 0) == 0 && S_ISREG(status.st_mode))
            bytes += (uint64_t)status.st_size;
    closedir(files);
    return bytes;
}
