/* `assets`: files that the text of a request calls by name. Each use in the state becomes an attachment. */
#ifndef DECISOR_PROTOCOL_ASSETS_H
#define DECISOR_PROTOCOL_ASSETS_H

#include "protocol/multipart.h"
#include "protocol/references.h"

/* A use costs a few bytes to send and an image to compute, so their number is bounded. */
enum { MAX_ASSET_USES = 1024, MAX_REFERENCES_BYTES = 65536 };

typedef struct {
    Attachment file;
    bool is_used;
} Asset;

/* Starts zeroed, which is no assets. */
typedef struct Assets {
    Asset *items;
    size_t count;
    size_t uses;
    References references;
} Assets;

/* Reads the body's `assets` into the arena of `owner`, with a copy of each part claimed. `multipart` may be NULL. */
bool assets_read(Assets *assets, Request *owner, const Json *body, Multipart *multipart, Error *error);
bool assets_check_used(const Assets *assets, Request *owner, Error *error);

/* asset_uses.c: attaches what the state refers to and rewrites it; a question that refers to an asset gets a fault. */
bool assets_resolve(Assets *assets, Request *request, const Json *questions, Error *error);

#endif
