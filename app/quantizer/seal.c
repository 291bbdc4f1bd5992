/* The new package's manifest: the source's, with the new name, files and identity. Parameter counts are logical, and
 * stay. Files keep their names, so the source's identity says which of them count toward the new one. */
#include "family/registry.h"
#include "package/manifest.h"
#include "quantizer/documents.h"
#include "quantizer/json_edit.h"

/* The manifest entries of Decision 2.0 whose files were fitted to one identity. */
static const char *const fitted_entries[] = {"score_bias", "calibration"};

static const char *identity_files_field(const Package *source)
{
    return source->layout == &decision2_layout ? "fingerprint_files" : "files_sha256";
}

static const char *fitted_file_name(const Package *source, const char *entry)
{
    return source->layout == &decision2_layout ? json_string(json_get(json_get(source->manifest, entry), "file"))
                                               : NULL;
}

bool seal_check(const Package *source, Error *error)
{
    const Json *identity = json_get(source->manifest, "identity");
    return (json_is(json_get(identity, identity_files_field(source)), JSON_OBJECT) &&
            (source->layout == &decision2_layout || json_is(json_get(identity, "decision"), JSON_OBJECT))) ||
           fail(error, DECISOR_ERROR_MODEL, "%s: identity does not list its inputs, so a new one cannot be made",
                MANIFEST_NAME);
}

bool seal_rewrites(const Package *source, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(fitted_entries); i++) {
        const char *fitted = fitted_file_name(source, fitted_entries[i]);
        if (fitted && strcmp(fitted, name) == 0)
            return true;
    }
    return false;
}

static bool identity_make(Documents *documents, Json *identity, Error *error)
{
    const Package *source = &documents->source->package;
    Arena *arena = &documents->arena;
    const Json *former = json_get(source->manifest, "identity");
    const Json *counted = json_get(former, identity_files_field(source));
    Json files = {.kind = JSON_OBJECT};
    for (const JsonMember *file = counted->members; file < counted->members + counted->count; file++) {
        const Json *hash = json_get_text(&documents->hashes, file->key);
        if (hash)
            files = json_with(arena, &files, file->key.data, *hash);
    }
    Json inputs = files;
    if (source->layout == &decision3_layout) {
        inputs = json_with(arena, NULL, "decision", *json_get(former, "decision"));
        inputs = json_with(arena, &inputs, "files", files);
    }
    Digest digest;
    if (!manifest_hash_identity(&inputs, source->layout == &decision3_layout, &digest, error))
        return false;
    *identity = json_with(arena, former, identity_files_field(source), files);
    *identity = json_with(arena, identity, "model_sha256", json_of_string(arena, digest.hex));
    return !arena->failed || fail_memory(error);
}

static bool fitted_file_rebind(Documents *documents, const char *entry, const Json *identity, Json *manifest,
                               Error *error)
{
    Arena *arena = &documents->arena;
    const char *name = fitted_file_name(&documents->source->package, entry);
    if (!name)
        return true;
    const Json *content = document_read(documents, name, error);
    if (!content ||
        !document_write(documents, name, json_with(arena, content, "model_sha256", *json_get(identity, "model_sha256")),
                        error))
        return false;
    const Json *listing = json_get(manifest, entry);
    if (json_get(listing, "sha256"))
        *manifest =
            json_with(arena, manifest, entry, json_with(arena, listing, "sha256", *json_get(&documents->hashes, name)));
    return true;
}

bool seal_write(Documents *documents, Error *error)
{
    Arena *arena = &documents->arena;
    Json manifest = *documents->source->package.manifest;
    Json identity;
    if (!identity_make(documents, &identity, error))
        return false;
    for (size_t i = 0; i < COUNT_OF(fitted_entries); i++)
        if (!fitted_file_rebind(documents, fitted_entries[i], &identity, &manifest, error))
            return false;
    manifest = json_with(arena, &manifest, "model_name", json_of_string(arena, documents->name));
    manifest = json_with(arena, &manifest, "identity", identity);
    manifest = json_with(arena, &manifest, "files_sha256", documents->hashes);
    if (json_get(&manifest, "files_bytes"))
        manifest = json_with(arena, &manifest, "files_bytes", documents->sizes);
    return document_write(documents, MANIFEST_NAME, manifest, error);
}
