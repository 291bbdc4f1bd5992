/* GGUF files on this machine, named by a file or by the folder that holds it. */
#ifndef DECISOR_ENGINE_SOURCE_GGUF_H
#define DECISOR_ENGINE_SOURCE_GGUF_H

#include "package/files.h"

typedef struct {
    Path folder, file, mmproj;
} GgufPlace;

/* If `path` is a GGUF file, or a folder whose model is one, points `source` at it; else leaves that as it is. `place`
 * holds the names. */
bool gguf_locate(const char *path, GgufPlace *place, PackageSource *source, Error *error);

#endif
