/* The parts of opening a package that depend on its layout, and what they share. */
#ifndef DECISOR_PACKAGE_LAYOUT_H
#define DECISOR_PACKAGE_LAYOUT_H

#include "package/package.h"

#define MANIFEST_NAME "MODEL_MANIFEST.json"
#define SETTINGS_NAME "decision_config.json"
#define READOUT_NAME "readout.safetensors"
#define ADAPTER_NAME "adapter/adapter_model.safetensors"
#define MLX_PACKAGE_FOLDER "decision/"

bool decision2_layout_read(Package *package, Error *error);
bool mlx_layout_read(Package *package, Error *error);
bool onnx_layout_read(Package *package, Error *error);
bool decision3_layout_read(Package *package, Error *error);
bool stock_layout_read(Package *package, Error *error);

/* These hold the loaded tensors to the manifest's counts. */
bool decision2_counts_check(const Package *package, Error *error);
bool decision3_counts_check(const Package *package, Error *error);

/* Makes the backbone's files a set of their own, which starts as the root of the package's folder. */
PackageFiles *package_split_files(Package *package);

/* layout_decision2.c */
bool row_limit_read(Package *package, const Json *value, Error *error);
bool score_offsets_are_valid(const JsonMember *entry, const Json *in_manifest);

/* layout_onnx.c */
bool onnx_weights_fetch(Package *package, Error *error);
bool onnx_weights_load(Package *package, Error *error);

/* lora.c */
const Json *lora_base_hashes(const Package *package);
bool lora_base_open(Package *package, Error *error);
bool lora_attach(Package *package, Error *error);

/* manifest.c */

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

/* checkpoint.c: reads a Transformers config.json with its tower, and names the model after its folder. */
bool checkpoint_read(Package *package, Error *error);
bool package_name_derive(Package *package, Error *error);

#endif
