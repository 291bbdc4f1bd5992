/* A multipart/form-data body as the SDKs send it: the JSON in a first part named "request", then one file a part. */
#ifndef DECISOR_PROTOCOL_MULTIPART_H
#define DECISOR_PROTOCOL_MULTIPART_H

#include "protocol/request.h"

enum { MAX_PARTS = 1024 };

typedef struct {
    Text name, bytes;
    bool is_claimed;
} Part;

/* Points into the body that it was read from. */
typedef struct Multipart {
    Text json;
    Part *files;
    size_t file_count;
} Multipart;

/* `content_type` is the header's value, or NULL. */
bool multipart_is_announced(const char *content_type);

/* Faults are recorded in `outer`. */
bool multipart_read(Multipart *multipart, Request *outer, const char *content_type, Text body, Error *error);

/* NULL when there is no such file, or no `multipart`. */
Part *multipart_find(const Multipart *multipart, Text name);

/* Fails for a file that no asset has claimed. */
bool multipart_check_claims(const Multipart *multipart, Request *outer, Error *error);

#endif
