#include "quantizer/documents.h"

#include "family/registry.h"
#include "hub/hub.h"
#include "package/manifest.h"
#include "quantizer/json_edit.h"

/* What Transformers reads, and the licence, where no manifest lists a package's files. */
static const char *const usual_files[] = {"generation_config.json",
                                          "special_tokens_map.json",
                                          "added_tokens.json",
                                          "vocab.json",
                                          "merges.txt",
                                          "tokenizer.model",
                                          "chat_template.jinja",
                                          "processor_config.json",
                                          "LICENSE",
                                          "LICENSE.txt",
                                          "LICENSE.md",
                                          "NOTICE"};

static bool file_record(Documents *documents, const char *name, Digest digest, uint64_t bytes, Error *error)
{
    Arena *arena = &documents->arena;
    const char *key = arena_copy(arena, text_of(name));
    if (key) {
        documents->hashes = json_with(arena, &documents->hashes, key, json_of_string(arena, digest.hex));
        documents->sizes = json_with(arena, &documents->sizes, key, json_of_count(arena, bytes));
    }
    documents->bytes += bytes;
    return !arena->failed || fail_memory(error);
}

static bool file_add(Documents *documents, const char *name, Text content, Error *error)
{
    StagedFile file = {0};
    bool ok = staged_file_create(&file, documents->staging, name, error) &&
              staged_file_write(&file, 0, content.data, content.length, error) && staged_file_finish(&file, error);
    staged_file_close(&file);
    return ok && file_record(documents, name, sha256_of(content.data, content.length), content.length, error);
}

const Json *document_read(Documents *documents, const char *name, Error *error)
{
    return files_read_json(&documents->source->package.files, name, error);
}

bool document_write(Documents *documents, const char *name, Json content, Error *error)
{
    if (documents->arena.failed)
        return fail_memory(error);
    Buffer text = {0};
    json_write_indented(&text, &content);
    bool ok = buffer_check(&text, error) && file_add(documents, name, buffer_text(&text), error);
    buffer_free(&text);
    return ok;
}

/* Frees the text. */
static const Json *text_parse(Documents *documents, Buffer *text, Error *error)
{
    const Json *value =
        buffer_check(text, error) ? json_parse(&documents->arena, buffer_text(text), DECISOR_ERROR_MODEL, error) : NULL;
    buffer_free(text);
    return value;
}

static bool config_write(Documents *documents, const Scheme *scheme, Error *error)
{
    const Package *package = &documents->source->package;
    Arena *arena = &documents->arena;
    Buffer text = {0};
    scheme_declare(scheme, &text);
    const Json *declaration = text_parse(documents, &text, error);
    const Json *config = NULL;
    Path name;
    return declaration && path_format(&name, error, "%sconfig.json", package->backbone_folder) &&
           (config = document_read(documents, name.text, error)) &&
           document_write(documents, name.text, json_with(arena, config, "quantization_config", *declaration), error) &&
           (package->layout != &decision2_layout ||
            document_write(documents, "config.json",
                           json_with(arena, package->config, "model_name", json_of_string(arena, documents->name)),
                           error));
}

static bool source_has_open(const Package *package, const char *name)
{
    const PackageFile *file = package->files.opened;
    while (file && strcmp(file->name, name) != 0)
        file = file->next;
    return file != NULL;
}

static bool index_write(Documents *documents, const Shards *shards, Error *error)
{
    const Package *package = &documents->source->package;
    Path name;
    if (!path_format(&name, error, "%smodel.safetensors.index.json", package->backbone_folder))
        return false;
    if (!source_has_open(package, name.text))
        return true;
    Buffer text = {0};
    shards_write_index(shards, package->backbone_folder, &text);
    const Json *index = text_parse(documents, &text, error);
    return index && document_write(documents, name.text, *index, error);
}

static bool file_is_copied(const Documents *documents, const Shards *shards, const char *name)
{
    return !json_get(&documents->hashes, name) && !shards_have_file(shards, name) && strcmp(name, MANIFEST_NAME) != 0 &&
           !seal_rewrites(&documents->source->package, name);
}

/* Decisor downloads only what it reads, but the authors' runtime wants every listed file, and the licence should travel
 * too. The package works without them, so a hub that cannot be reached is no failure. */
static void listed_files_fetch(const Documents *documents)
{
    const Model *model = documents->source;
    const Json *listed = model->package.files.listed;
    Path name;
    Error ignored;
    if (!listed || !model->repository || !path_format(&name, &ignored, "%s@%s", model->repository, model->revision))
        return;
    HubSnapshot *snapshot = hub_open(name.text, (HubOptions){.progress = documents->progress}, &ignored);
    for (size_t i = 0; snapshot && i < listed->count; i++)
        if (!hub_fetch(snapshot, listed->members[i].key.data, false, &ignored))
            break;
    hub_close(snapshot);
}

/* The new manifest must not vouch for a file that the old one did not. */
static bool unread_file_copy(Documents *documents, const char *name, Error *error)
{
    Path path;
    MappedFile file;
    if (!path_format(&path, error, "%s/%s", documents->source->folder, name))
        return false;
    if (!file_exists(path.text))
        return true;
    if (!file_map(path.text, &file, error))
        return false;
    const Json *stated = json_get(documents->source->package.files.listed, name);
    bool is_altered = stated && !json_is_string(stated, sha256_of(file.data, file.size).hex);
    if (is_altered)
        buffer_printf(&documents->left_out, "%s%s", documents->left_out.length ? ", " : "", name);
    bool ok = is_altered || file_add(documents, name, (Text){file.data, file.size}, error);
    file_unmap(&file);
    return ok;
}

static bool files_copy(Documents *documents, const Shards *shards, Error *error)
{
    const PackageFiles *files = &documents->source->package.files;
    for (const PackageFile *file = files->opened; file; file = file->next)
        if (file_is_copied(documents, shards, file->name) &&
            !file_add(documents, file->name, (Text){file->mapping.data, file->mapping.size}, error))
            return false;
    listed_files_fetch(documents);
    for (size_t i = 0; i < (files->listed ? files->listed->count : COUNT_OF(usual_files)); i++) {
        const char *name = files->listed ? files->listed->members[i].key.data : usual_files[i];
        if (file_is_copied(documents, shards, name) && !unread_file_copy(documents, name, error))
            return false;
    }
    return true;
}

bool documents_begin(Documents *documents, const Scheme *scheme, const Shards *shards, const char *suffix, Error *error)
{
    const Package *package = &documents->source->package;
    Buffer name = {0};
    buffer_printf(&name, "%s%s", package->name, suffix);
    documents->name = name.failed ? NULL : arena_copy(&documents->arena, buffer_text(&name));
    buffer_free(&name);
    if (!documents->name)
        return fail_memory(error);
    return (!package->manifest || seal_check(package, error)) && config_write(documents, scheme, error) &&
           index_write(documents, shards, error) && files_copy(documents, shards, error);
}

static bool shard_record(Documents *documents, const char *name, Error *error)
{
    Path path;
    MappedFile file = {0};
    Digest digest;
    bool ok = path_format(&path, error, "%s/%s", documents->staging->folder.text, name) &&
              file_map(path.text, &file, error) && sha256_of_file(&file, name, documents->progress, &digest, error) &&
              file_record(documents, name, digest, file.size, error);
    file_unmap(&file);
    return ok;
}

bool documents_finish(Documents *documents, const Shards *shards, Error *error)
{
    const Package *package = &documents->source->package;
    for (const PackageFile *file = package->files.opened; file; file = file->next)
        if (shards_have_file(shards, file->name) && !shard_record(documents, file->name, error))
            return false;
    return !package->manifest || seal_write(documents, error);
}

void documents_free(Documents *documents)
{
    buffer_free(&documents->left_out);
    arena_free(&documents->arena);
}
