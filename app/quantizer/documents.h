/* All of the new package but its backbone's tensors: the files that are copied, the settings that change, and the
 * manifest. */
#ifndef DECISOR_QUANTIZER_DOCUMENTS_H
#define DECISOR_QUANTIZER_DOCUMENTS_H

#include "engine/model.h"
#include "quantizer/shards.h"

/* Starts zeroed but for the first three fields. */
typedef struct {
    Model *source;
    const Staging *staging;
    Progress progress;

    const char *name; /* of the new model, if it has a manifest */
    Json hashes;      /* of the files so far, by name */
    Json sizes;
    uint64_t bytes;
    Buffer left_out; /* the names, with commas, of files that are not what the source's manifest says */
    Arena arena;
} Documents;

/* Writes whatever does not depend on the new weights. `suffix` is added to the model's name. */
bool documents_begin(Documents *documents, const Scheme *scheme, const Shards *shards, const char *suffix,
                     Error *error);

/* Once the shards are finished. */
bool documents_finish(Documents *documents, const Shards *shards, Error *error);
void documents_free(Documents *documents);

/* One of the source's JSON files. */
const Json *document_read(Documents *documents, const char *name, Error *error);
bool document_write(Documents *documents, const char *name, Json content, Error *error);

/* seal.c */

/* Fails if the source's manifest does not say what its identity is made from. */
bool seal_check(const Package *source, Error *error);

/* Whether the file quotes the identity, and so is written by seal_write(). */
bool seal_rewrites(const Package *source, const char *name);
bool seal_write(Documents *documents, Error *error);

#endif
