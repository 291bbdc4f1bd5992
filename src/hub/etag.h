/* The hub's etags are hashes of the content: SHA-256 for large files, and git's blob SHA-1 for the others. */
#ifndef DECISOR_HUB_ETAG_H
#define DECISOR_HUB_ETAG_H

#include "hub/cache.h"

/* Whether this build can check content against the etag. A mirror may make up etags of its own. */
bool etag_is_hash(const Etag *etag);

/* Hashes the file at `path`, reporting the stage "verify" for `name`. Any content matches an etag that is no hash. */
bool etag_check(const Etag *etag, const char *path, const char *name, Progress progress, bool *matches, Error *error);

#endif
