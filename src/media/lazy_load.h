/* For libraries that would slow every start, and so are loaded when a file first needs them. They are never unloaded.
 */
#ifndef DECISOR_MEDIA_LAZY_LOAD_H
#define DECISOR_MEDIA_LAZY_LOAD_H

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

#define LAZY_QUOTE(text) #text
#ifdef __APPLE__
#define LIBRARY_NAME(name, major) "lib" name "." LAZY_QUOTE(major) ".dylib"
#else
#define LIBRARY_NAME(name, major) "lib" name ".so." LAZY_QUOTE(major)
#endif

/* A member that points to a function. Its type comes from the headers, so it follows the version that we are built
 * against. */
#define LAZY_FUNCTION(name) __typeof__ (&(name))(name)

static inline bool lazy_symbol_load(void *library, const char *name, void *function)
{
    void *address = dlsym(library, name);
    memcpy(function, (const void *)&address, sizeof address);
    return address;
}

#define LAZY_LOAD(library, table, name) lazy_symbol_load(library, #name, (void *)&(table)->name)

#endif
