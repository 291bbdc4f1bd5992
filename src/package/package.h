/* A model's folder, read into one description. Settings come first and weights second, so that a model which cannot
 * run is refused before its gigabytes are downloaded. */
#ifndef DECISOR_PACKAGE_PACKAGE_H
#define DECISOR_PACKAGE_PACKAGE_H

#include "package/backbone.h"
#include "package/files.h"

typedef enum { PACKAGE_DECISION2, PACKAGE_DECISION3, PACKAGE_STOCK } PackageKind;

/* Which keys a token sees in attention layers. The state block is the row up to the end of the state. */
typedef enum {
    MASK_CAUSAL,
    MASK_PREFIX_CAUSAL, /* the state block is causal, and the rest sees the whole row */
    MASK_PREFIX_BIDIR,  /* the state block sees all of itself, and the rest the whole row */
    MASK_NONCAUSAL      /* every token sees the whole row */
} Mask;

/* Must stay at one address once it is opened. */
typedef struct {
    Arena arena;
    PackageFiles files;           /* its `opened` has every file, the backbone's too */
    PackageFiles *backbone_files; /* `files`, unless the backbone lies outside the package: then `outer_files` */
    PackageFiles outer_files;
    PackageKind kind;
    const char *name;     /* never a path */
    const char *identity; /* the manifest's model_sha256, or NULL */
    size_t row_limit;
    size_t validated_limit; /* the row limit unless a request asks for long context */
    size_t usage_limit;     /* of a request's input tokens, or 0 */
    Mask mask;
    const Json *config;          /* config.json */
    const Json *backbone_config; /* the same, unless the backbone has its own */
    const Json *manifest;        /* or NULL */
    Backbone backbone;
    const PackageFile *tokenizer;
    const PackageFile *tokenizer_config;
    const char *backbone_folder; /* "" or "backbone/" */
    const char *head_file;       /* or NULL */

    /* Decision 2.0 */
    size_t head_width;
    struct OnnxModel *onnx;    /* or NULL */
    const char *base_name;     /* of an adapter's base, as "owner/model@revision"; else NULL */
    const Json *score_offsets; /* level count to array of numbers, or NULL */
    const Json *temperatures;  /* question type to number, or NULL */

    /* Decision 2.0 and 3.0: decision_config.json, checked; NULL for ONNX */
    const Json *settings;

    /* stock */
    Text chat_template;

    /* after package_load_weights() */
    const char *format; /* how the weights are stored, for users */
    TensorSet tensors;
    TensorSet head_tensors;
    TensorSet adapter_tensors;
} Package;

/* Reads and verifies everything but the weights. Close the package even after a failure. */
bool package_open(Package *package, PackageSource source, Error *error);

/* Makes sure that the weights are in the folder, without reading them. */
bool package_fetch_weights(Package *package, Error *error);
bool package_load_weights(Package *package, Error *error);
uint64_t package_parameters(const Package *package);

/* Names the weights that were loaded, whatever their files are called. Users' files hold this, so it must never change:
 * starting from "", it is the SHA-256 of itself and the next file's, in hexadecimal and in ascending order. */
Digest package_weights_digest(const Package *package);

/* Gives back the memory of the mapped weights, once packed ones stand in for them. */
void package_release_weights(const Package *package);
void package_close(Package *package);

#endif
