#ifndef DECISOR_HUB_DOWNLOAD_H
#define DECISOR_HUB_DOWNLOAD_H

#include "hub/remote.h"

/* Brings the file into its snapshot, downloading the blob unless the cache has it. With `verify`, a blob that is there
 * is hashed first. A blob gets its name only once its size and hash are right. */
bool download_file(HttpClient *client, const Cache *cache, const RemoteFile *remote, bool verify, Progress progress,
                   Error *error);

#endif
