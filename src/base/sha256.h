/* SHA-256, from OpenSSL when the build has it (several times faster), else in portable C. */
#ifndef DECISOR_BASE_SHA256_H
#define DECISOR_BASE_SHA256_H

#include "base/file.h"

typedef struct {
    char hex[65]; /* lower case */
} Digest;

Digest sha256_of(const void *bytes, size_t length);

/* Reports the stage "verify" for `name`, which also stands in messages. */
bool sha256_of_file(const MappedFile *file, const char *name, Progress progress, Digest *digest, Error *error);

#endif
