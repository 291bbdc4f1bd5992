/* What the manifests of Decision 2.0 and 3.0 have in common. */
#ifndef DECISOR_PACKAGE_MANIFEST_H
#define DECISOR_PACKAGE_MANIFEST_H

#include "package/package.h"

#define MANIFEST_NAME "MODEL_MANIFEST.json"
#define SETTINGS_NAME "decision_config.json"

/* Reads the manifest, holds it to its pin and every file to it, and takes the model's name from it. */
bool manifest_read(Package *package, const char *schema, Error *error);

/* The manifest's hashes of the files that `selects` picks, as an object. */
bool manifest_select(Package *package, bool (*selects)(const char *name), Json *hashes, Error *error);

/* Decision 3.0 hashes its JSON with all but ASCII escaped. */
bool manifest_hash_identity(const Json *inputs, bool is_ascii, Digest *digest, Error *error);

/* Holds the manifest's model_sha256 to the hash of `inputs`, and takes it as the package's identity. */
bool manifest_check_identity(Package *package, const Json *inputs, bool is_ascii, Error *error);
bool manifest_expect_count(const Json *counts, const char *field, uint64_t found, Error *error);

bool field_expect(const Json *object, const char *file, const char *field, const char *wanted, Error *error);
bool field_expect_if_present(const Json *object, const char *file, const char *field, const char *wanted, Error *error);
bool integer_equals(const Json *value, uint64_t wanted);

#endif
