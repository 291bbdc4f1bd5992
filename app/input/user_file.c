#include "input/user_file.h"

#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "base/file.h"

bool user_file_fail(Error *error)
{
    if (error->status == DECISOR_ERROR_SYSTEM)
        error->status = DECISOR_ERROR_ARGUMENT;
    return false;
}

bool user_file_read(const char *path, size_t max_bytes, Buffer *bytes, Error *error)
{
    const char *name = path ? path : "standard input";
    FILE *stream = path ? fopen(path, "rb") : stdin;
    bool ok = stream || fail_system(error, "cannot open %s", name);
    char piece[1 << 14];
    for (size_t length = sizeof piece; ok && length == sizeof piece && bytes->length <= max_bytes;) {
        length = fread(piece, 1, sizeof piece, stream);
        ok = !ferror(stream) || fail_system(error, "cannot read %s", name);
        buffer_append(bytes, piece, length);
        ok = ok && buffer_check(bytes, error);
    }
    if (stream && path)
        (void)fclose(stream);
    return ok || user_file_fail(error);
}

bool destination_check(const char *path, Error *error)
{
    const char *slash = strrchr(path, '/');
    Path folder;
    if (folder_exists(path))
        return fail(error, DECISOR_ERROR_ARGUMENT, "%s is a folder; name a file", path);
    if (!path_format(&folder, error, "%.*s.", slash ? (int)(slash + 1 - path) : 0, path))
        return false;
    return access(folder.text, W_OK) == 0 || fail_system(error, "cannot write %s", path) || user_file_fail(error);
}

bool path_ends_with(const char *path, const char *ending)
{
    return strlen(path) >= strlen(ending) && strcasecmp(path + strlen(path) - strlen(ending), ending) == 0;
}
