#include "commands/eval/destination.h"

#include <unistd.h>

bool destination_check(const char *path, Error *error)
{
    const char *slash = strrchr(path, '/');
    Path folder;
    if (folder_exists(path))
        return fail(error, DECISOR_ERROR_ARGUMENT, "%s is a folder; name a file", path);
    if (!path_format(&folder, error, "%.*s.", slash ? (int)(slash + 1 - path) : 0, path))
        return false;
    if (access(folder.text, W_OK) == 0)
        return true;
    error_set_system(error, "cannot write %s", path);
    error->status = DECISOR_ERROR_ARGUMENT;
    return false;
}
