#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"

bool path_format(Path *path, Error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path->text, sizeof path->text, format, arguments);
    va_end(arguments);
    if (length < 0 || (size_t)length >= sizeof path->text)
        return fail(error, DECISOR_ERROR_ARGUMENT, "%.80s...: the path is too long", path->text);
    return true;
}

bool path_is_contained(const char *name)
{
    if (strchr(name, '\\'))
        return false;
    for (const char *at = name;; at++) {
        Text part = {at, strcspn(at, "/")};
        if (part.length == 0 || text_is(part, ".") || text_is(part, ".."))
            return false;
        at += part.length;
        if (*at == '\0')
            return true;
    }
}

bool path_of_user_cache(Path *path, Error *error)
{
    const char *cache = getenv("XDG_CACHE_HOME");
    if (cache && *cache)
        return path_format(path, error, "%s", cache);
    const char *home = getenv("HOME");
    if (home && *home)
        return path_format(path, error, "%s/.cache", home);
    return fail(error, DECISOR_ERROR_SYSTEM, "there is no cache folder; set HOME or XDG_CACHE_HOME");
}
