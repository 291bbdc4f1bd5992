/* A model's folder, read into one description. Settings come first and weights second, so that a model which cannot
 * run is refused before its gigabytes are downloaded. */
#ifndef DECISOR_PACKAGE_PACKAGE_H
#define DECISOR_PACKAGE_PACKAGE_H

#include "package/backbone.h"
#include "package/files.h"

typedef enum { PACKAGE_DECISION2, PACKAGE_STOCK } PackageKind;

/* Must stay at one address once it is opened. */
typedef struct {
    Arena arena;
    PackageFiles files;
    PackageKind kind;
    const char *name;     /* never a path */
    const char *identity; /* the manifest's model_sha256, or NULL */
    size_t row_limit;
    Backbone backbone;
    const PackageFile *tokenizer;
    const PackageFile *tokenizer_config;
    const char *backbone_folder; /* "" or "backbone/" */
    const char *head_file;       /* or NULL */

    /* Decision 2.0 */
    const Json *manifest;
    size_t head_width;
    const Json *score_offsets; /* level count to array of numbers, or NULL */
    const Json *temperatures;  /* question type to number, or NULL */

    /* stock */
    Text chat_template;

    /* after package_load_weights() */
    TensorSet tensors;
    TensorSet head_tensors;
} Package;

/* Reads and verifies everything but the weights. Close the package even after a failure. */
bool package_open(Package *package, PackageSource source, Error *error);

/* Makes sure that the weights are in the folder, without reading them. */
bool package_fetch_weights(Package *package, Error *error);
bool package_load_weights(Package *package, Error *error);
uint64_t package_parameters(const Package *package);

/* Gives back the memory of the mapped weights, once packed ones stand in for them. */
void package_release_weights(const Package *package);
void package_close(Package *package);

/* The parts of package_open() and package_load_weights() that depend on the layout. */
bool decision2_layout_read(Package *package, const Json *pointer, Error *error);
bool decision2_counts_check(const Package *package, Error *error);
bool stock_layout_read(Package *package, const Json *config, Error *error);

#endif
