#include "package/manifest.h"

#include "base/decimal.h"
#include "base/utf8.h"

bool field_expect(const Json *object, const char *file, const char *field, const char *wanted, Error *error)
{
    const Json *value = json_get(object, field);
    return json_is_string(value, wanted) || fail(error, DECISOR_ERROR_MODEL, "%s: %s is \"%s\", but must be \"%s\"",
                                                 file, field, json_text(value).data, wanted);
}

bool field_expect_if_present(const Json *object, const char *file, const char *field, const char *wanted, Error *error)
{
    return json_is_missing(json_get(object, field)) || field_expect(object, file, field, wanted, error);
}

bool integer_equals(const Json *value, uint64_t wanted)
{
    uint64_t number = 0;
    return json_to_uint64(value, &number) && number == wanted;
}

bool manifest_read(Package *package, const char *schema, Error *error)
{
    PackageFiles *files = &package->files;
    const char *pin = files->source.manifest_sha256;
    if (pin && !files_expect(files, MANIFEST_NAME, pin, "the pinned revision's", error))
        return false;
    const Json *manifest = package->manifest = files_read_json(files, MANIFEST_NAME, error);
    if (!manifest || !field_expect(manifest, MANIFEST_NAME, "schema", schema, error) ||
        !files_adopt_manifest(files, MANIFEST_NAME, json_get(manifest, "files_sha256"), error))
        return false;
    package->name = json_string(json_get(manifest, "model_name"));
    return (package->name && *package->name) ||
           fail(error, DECISOR_ERROR_MODEL, "%s: model_name is missing", MANIFEST_NAME);
}

/* An identity is a hash of the manifest's own hashes, so files that inference does not need may be absent. */
bool manifest_select(Package *package, bool (*selects)(const char *name), Json *hashes, Error *error)
{
    const Json *listed = package->files.listed;
    JsonMember *members = arena_array(&package->arena, JsonMember, listed->count);
    *hashes = (Json){JSON_OBJECT, 0, .members = members};
    for (size_t i = 0; members && i < listed->count; i++)
        if (selects(listed->members[i].key.data))
            members[hashes->count++] = listed->members[i];
    return members || fail_memory(error);
}

/* Escapes JSON text as Python's ensure_ascii does. */
static void ascii_make(Buffer *text)
{
    Buffer ascii = {.failed = text->failed};
    for (size_t at = 0; at < text->length && !ascii.failed;) {
        uint32_t c = 0;
        at += utf8_decode(text->data + at, text->length - at, &c);
        if (c > 0xFFFF)
            buffer_printf(&ascii, "\\u%04x\\u%04x", 0xD800 + ((c - 0x10000) >> 10), 0xDC00 + (c & 0x3FF));
        else
            buffer_printf(&ascii, c < 0x7F ? "%c" : "\\u%04x", c);
    }
    buffer_free(text);
    *text = ascii;
}

bool manifest_hash_identity(const Json *inputs, bool is_ascii, Digest *digest, Error *error)
{
    Buffer text = {0};
    json_write(&text, inputs, JSON_CANONICAL);
    if (is_ascii)
        ascii_make(&text);
    bool ok = buffer_check(&text, error);
    *digest = sha256_of(buffer_text(&text).data, text.length);
    buffer_free(&text);
    return ok;
}

bool manifest_check_identity(Package *package, const Json *inputs, bool is_ascii, Error *error)
{
    Digest digest;
    const Json *identity = json_get(package->manifest, "identity");
    bool ok = manifest_hash_identity(inputs, is_ascii, &digest, error) &&
              field_expect(identity, MANIFEST_NAME, "model_sha256", digest.hex, error);
    package->identity = json_string(json_get(identity, "model_sha256"));
    return ok;
}

bool manifest_expect_count(const Json *counts, const char *field, uint64_t found, Error *error)
{
    return integer_equals(json_get(counts, field), found) ||
           fail(error, DECISOR_ERROR_MODEL, "%s: the parameter count \"%s\" differs from the %s in the weights",
                MANIFEST_NAME, field, count_text(found).text);
}
