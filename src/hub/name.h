/* Names that become parts of paths and URLs. Each is checked here, whether a user, a file or a server gave it. */
#ifndef DECISOR_HUB_NAME_H
#define DECISOR_HUB_NAME_H

#include "base/buffer.h"

enum { COMMIT_DIGITS = 40, SHA1_DIGITS = 40, SHA256_DIGITS = 64, NAME_PART_BYTES = 96, ETAG_BYTES = 128 };

typedef struct {
    char repository[2 * NAME_PART_BYTES + 2];
    char revision[256]; /* a commit, branch or tag */
} ModelName;

/* Reads "owner/model", with an optional "@revision". */
bool name_parse(const char *name, ModelName *parsed, Error *error);

/* Exactly `digits` lower-case hexadecimal digits. */
bool name_is_hex(const char *name, size_t digits);
bool name_is_repository(Text name);
bool name_is_etag(const char *name);

/* A relative path that stays inside its folder and has no control characters. */
bool name_is_path(const char *name);

#endif
