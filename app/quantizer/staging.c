#include "quantizer/staging.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/decimal.h"

enum { FOLDER_FLAGS = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC };

static const char *entry_next(DIR *listing)
{
    const struct dirent *entry = readdir(listing);
    while (entry && (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0))
        entry = readdir(listing);
    return entry ? entry->d_name : NULL;
}

/* Never follows a symbolic link. */
static void folder_clear(int parent, const char *name)
{
    int folder = openat(parent, name, FOLDER_FLAGS);
    DIR *listing = folder >= 0 ? fdopendir(folder) : NULL;
    for (const char *entry = NULL; listing && (entry = entry_next(listing));) {
        if (unlinkat(folder, entry, 0) != 0) {
            folder_clear(folder, entry);
            (void)unlinkat(folder, entry, AT_REMOVEDIR);
        }
    }
    if (listing)
        closedir(listing);
    else if (folder >= 0)
        close(folder);
}

static bool folder_is_empty(const char *path)
{
    DIR *listing = opendir(path);
    bool is_empty = listing && !entry_next(listing);
    if (listing)
        closedir(listing);
    return is_empty;
}

/* A rename cannot replace a mount point, and replacing the working folder would leave the user's shell in none. */
static bool folder_is_replaceable(const char *path)
{
    Path above;
    Error ignored;
    struct stat own;
    struct stat parent;
    struct stat working;
    return path_format(&above, &ignored, "%s/..", path) && stat(path, &own) == 0 && stat(above.text, &parent) == 0 &&
           own.st_dev == parent.st_dev &&
           !(stat(".", &working) == 0 && working.st_dev == own.st_dev && working.st_ino == own.st_ino);
}

static bool destination_resolve(Path *path, const char *given, Error *error)
{
    if (!*given)
        return fail(error, DECISOR_ERROR_ARGUMENT, "the output folder's name is empty");
    if (!path_format(path, error, "%s", given))
        return false;
    for (size_t end = strlen(path->text); end > 1 && path->text[end - 1] == '/'; end--)
        path->text[end - 1] = '\0';
    struct stat status;
    if (lstat(path->text, &status) != 0)
        return errno == ENOENT || fail_system(error, "cannot create the folder %s", given);
    if (!folder_is_empty(given))
        return fail(error, DECISOR_ERROR_ARGUMENT, "%s already exists; name a new or empty folder", given);
    if (!folder_is_replaceable(given))
        return fail(error, DECISOR_ERROR_ARGUMENT,
                    "%s is the working folder or a mount point; name a new folder inside it", given);
    return (S_ISDIR(status.st_mode) && path->text[strlen(path->text) - 1] != '.') || realpath(given, path->text) ||
           fail_system(error, "cannot use the folder %s", given);
}

static bool parent_create(const char *path, Error *error)
{
    Path parent;
    const char *slash = strrchr(path, '/');
    return !slash ||
           (path_format(&parent, error, "%.*s", (int)(slash + 1 - path), path) && folder_create(parent.text, error));
}

static bool folder_lock(Staging *staging, Error *error)
{
    const char *path = staging->folder.text;
    if (mkdir(path, 0777) != 0 && errno != EEXIST)
        return fail_system(error, "cannot create the folder %s", staging->destination.text);
    staging->lock = open(path, FOLDER_FLAGS);
    if (staging->lock < 0)
        return fail_system(error, "cannot use the folder %s", path);
    /* Its former holder may have renamed it since it was opened. Some network file systems have no such locks. */
    struct stat held;
    struct stat named;
    staging->is_locked = (flock(staging->lock, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) &&
                         fstat(staging->lock, &held) == 0 && lstat(path, &named) == 0 && held.st_ino == named.st_ino;
    if (staging->is_locked)
        return true;
    close(staging->lock);
    return fail(error, DECISOR_ERROR_ARGUMENT, "another process is writing %s; wait for it, or name another folder",
                staging->destination.text);
}

bool staging_open(Staging *staging, const char *destination, Error *error)
{
    if (!destination_resolve(&staging->destination, destination, error))
        return false;
    const char *path = staging->destination.text;
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    if (!path_format(&staging->folder, error, "%.*s.%s.decisor-partial", (int)(name - path), path, name) ||
        !parent_create(path, error) || !folder_lock(staging, error))
        return false;
    folder_clear(staging->lock, ".");
    struct stat replaced;
    if (stat(path, &replaced) == 0) /* a folder that was made private stays so */
        (void)fchmod(staging->lock, (replaced.st_mode & 07777) | S_IRWXU);
    return true;
}

bool staging_require(const Staging *staging, uint64_t bytes, Error *error)
{
    struct statvfs disk;
    if (fstatvfs(staging->lock, &disk) != 0 || disk.f_blocks == 0)
        return true;
    uint64_t free_bytes = (uint64_t)disk.f_bfree * disk.f_frsize;
    return bytes <= free_bytes ||
           fail(error, DECISOR_ERROR_SYSTEM, "%s needs %s, but its disk has only %s free; make room, or choose another",
                staging->destination.text, bytes_text(bytes).text, bytes_text(free_bytes).text);
}

bool staged_file_create(StagedFile *file, const Staging *staging, const char *name, Error *error)
{
    Path path;
    if (!path_format(&file->shown, error, "%s/%s", staging->destination.text, name) ||
        !path_format(&path, error, "%s/%s", staging->folder.text, name) || !parent_create(path.text, error))
        return false;
    file->descriptor = open(path.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    file->is_open = file->descriptor >= 0;
    return file->is_open || fail_system(error, "cannot write %s", file->shown.text);
}

bool staged_file_write(const StagedFile *file, uint64_t offset, const void *bytes, size_t length, Error *error)
{
    if (lseek(file->descriptor, (off_t)offset, SEEK_SET) < 0)
        return fail_system(error, "cannot write %s", file->shown.text);
    return file_write_all(file->descriptor, file->shown.text, bytes, length, error);
}

bool staged_file_finish(StagedFile *file, Error *error)
{
    bool ok = fsync(file->descriptor) == 0 || fail_system(error, "cannot write %s", file->shown.text);
    staged_file_close(file);
    return ok;
}

void staged_file_close(StagedFile *file)
{
    if (file->is_open)
        close(file->descriptor);
    file->is_open = false;
}

/* A rename replaces an empty folder and nothing else, so whatever has appeared there meanwhile is safe. */
bool staging_commit(Staging *staging, Error *error)
{
    (void)fsync(staging->lock);
    staging->is_complete = true;
    return rename(staging->folder.text, staging->destination.text) == 0 ||
           fail_system(error, "the package is complete in %s, so move it from there; it could not be renamed to %s",
                       staging->folder.text, staging->destination.text);
}

void staging_close(Staging *staging)
{
    if (!staging->is_locked)
        return;
    if (!staging->is_complete) {
        folder_clear(staging->lock, ".");
        (void)rmdir(staging->folder.text);
    }
    close(staging->lock);
    staging->is_locked = false;
}
