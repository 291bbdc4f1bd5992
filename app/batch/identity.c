#include "batch/identity.h"

#include "base/sha256.h"

static bool file_digest_add(Buffer *text, const char *key, const char *path, Error *error)
{
    MappedFile file;
    Digest digest;
    bool ok = file_map(path, &file, error) && sha256_of_file(&file, path, (Progress){0}, &digest, error);
    if (ok)
        json_add_string(text, key, digest.hex);
    file_unmap(&file);
    return ok;
}

static void questions_add(Buffer *text, const Json *questions)
{
    Buffer written = {0};
    json_write(&written, questions, JSON_COMPACT);
    Digest digest = sha256_of(buffer_text(&written).data, written.length);
    json_add_string(text, "the questions", digest.hex);
    text->failed |= written.failed;
    buffer_free(&written);
}

static void model_add(Buffer *text, const OpenModel *opened)
{
    json_add_string(text, "the model", open_model_fact(opened, "weights_sha256"));
    const Json *files = json_get(opened->description, "files");
    for (size_t i = 0; i < files->count; i++) {
        char key[256];
        (void)snprintf(key, sizeof key, "the model's %s", json_text(json_get(&files->items[i], "name")).data);
        json_add_text(text, key, json_text(json_get(&files->items[i], "sha256")));
    }
    json_add_string(text, "--precision", open_model_fact(opened, "precision"));
}

static void options_add(Buffer *text, const DataSet *set, const decisor_options *options)
{
    char number[32];
    json_add_text(text, "--state-column", set->state_name);
    json_add_text(text, "--id-column", set->id_name);
    json_add_string(text, "--confidence", options->confidence ? options->confidence : "typesafe");
    json_add_string(text, "--average-orders", options->flags & DECISOR_AVERAGE_ORDERS ? "on" : "off");
    json_add_string(text, "--raw-input", options->flags & DECISOR_RAW_INPUT ? "on" : "off");
    json_add_string(text, "--upright", options->flags & DECISOR_UPRIGHT ? "on" : "off");
    (void)snprintf(number, sizeof number, "%.17g", options->recheck_margin);
    json_add_string(text, "--recheck", number);
    (void)snprintf(number, sizeof number, "%llu", (unsigned long long)options->max_pixels);
    json_add_string(text, "--max-pixels", number);
}

const Json *identity_make(const DataSet *set, const OpenModel *opened, const Arguments *arguments, Arena *arena,
                          Error *error)
{
    Buffer text = {0};
    decisor_options options;
    buffer_append_string(&text, "{");
    bool is_file = set->lines.stream.size > 0 && strcmp(set->path, "-") != 0;
    bool ok = model_options_read(arguments, 0, &options, error) &&
              (!is_file || file_digest_add(&text, "the input", set->path, error));
    if (ok) {
        questions_add(&text, set->questions);
        model_add(&text, opened);
        options_add(&text, set, &options);
        if (options.calibration)
            ok = file_digest_add(&text, "--calibration", options.calibration, error);
        else
            json_add_string(&text, "--calibration", "");
    }
    buffer_append_string(&text, "}");
    const Json *identity =
        ok && buffer_check(&text, error) ? json_parse(arena, buffer_text(&text), DECISOR_ERROR_SYSTEM, error) : NULL;
    buffer_free(&text);
    return identity;
}

bool identity_check(const Json *before, const Json *now, Error *error)
{
    for (const JsonMember *member = now->members; member < now->members + now->count; member++) {
        const Json *earlier = json_get_text(before, member->key);
        if (earlier && text_compare(json_text(earlier), json_text(&member->value)) != 0)
            return fail(error, DECISOR_ERROR_ARGUMENT, "%s changed", member->key.data);
    }
    return true;
}
