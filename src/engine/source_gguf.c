#include "engine/source_gguf.h"

#include "engine/engine.h"
#include "package/gguf/names.h"

enum { MOST_GGUF_FILES = 2048 };

typedef struct {
    const char *names[MOST_GGUF_FILES];
    size_t count;
    bool has_other_weights;
    bool is_known;
} GgufListing;

/* A folder that cannot be listed counts as empty: its files may still be read by name. */
static bool listing_read(const char *folder, GgufListing *listing, Arena *arena, Error *error)
{
    Buffer names = {0};
    listing->is_known = folder_list(folder, &names);
    for (size_t at = 0; listing->count < MOST_GGUF_FILES && at < names.length; at += strlen(names.data + at) + 1) {
        Text name = text_of(names.data + at);
        if (gguf_name_parse(name.data).is_gguf)
            listing->names[listing->count++] = arena_copy(arena, name);
        listing->has_other_weights |= text_contains(name, ".safetensors") || text_is(name, "onnx");
    }
    arena->failed |= names.failed;
    buffer_free(&names);
    if (listing->count == MOST_GGUF_FILES)
        return fail(error, DECISOR_ERROR_ARGUMENT, "%s holds over %d GGUF files; move the model to a folder of its own",
                    folder, MOST_GGUF_FILES - 1);
    return !arena->failed || fail_memory(error);
}

static bool only_model_find(const GgufListing *listing, GgufPlace *place, Error *error)
{
    const char *found = NULL;
    for (size_t i = 0; i < listing->count; i++) {
        if (!gguf_name_is_model(listing->names[i]))
            continue;
        if (found)
            return fail(error, DECISOR_ERROR_ARGUMENT, "%s holds several GGUF models, such as %s and %s; name one file",
                        place->folder.text, found, listing->names[i]);
        found = listing->names[i];
    }
    return !found || path_format(&place->file, error, "%s", found);
}

bool path_is_gguf(const char *path)
{
    MappedFile file = {0};
    Error ignored;
    char magic[4] = "";
    bool is_match = gguf_name_parse(path).is_gguf ||
                    (file_map_lazily(path, &file, &ignored) && file_read_at(&file, 0, magic, sizeof magic, &ignored) &&
                     memcmp(magic, "GGUF", sizeof magic) == 0);
    file_unmap(&file);
    return is_match;
}

static bool place_find(const char *path, GgufPlace *place, GgufListing *listing, Arena *arena, Error *error)
{
    const char *slash = strrchr(path, '/');
    if (!folder_exists(path))
        return !path_is_gguf(path) ||
               (path_format(&place->file, error, "%s", slash ? slash + 1 : path) &&
                path_format(&place->folder, error, "%.*s", slash && slash > path ? (int)(slash - path) : 1,
                            slash ? path : ".") &&
                listing_read(place->folder.text, listing, arena, error));
    /* A repository of GGUF files often has the original's config.json too, but not its weights. */
    Path config;
    if (!path_format(&place->folder, error, "%s", path) || !path_format(&config, error, "%s/config.json", path) ||
        !listing_read(path, listing, arena, error))
        return false;
    return (listing->has_other_weights && file_exists(config.text)) ||
           (only_model_find(listing, place, error) &&
            (*place->file.text || listing->count == 0 || file_exists(config.text) ||
             fail(error, DECISOR_ERROR_ARGUMENT, "%s holds %s, but no GGUF that is a model or its first split", path,
                  listing->names[0])));
}

bool gguf_locate(const char *path, GgufPlace *place, PackageSource *source, Error *error)
{
    Arena arena = {0};
    GgufListing *listing = arena_array(&arena, GgufListing, 1);
    place->file.text[0] = '\0';
    bool ok = listing ? place_find(path, place, listing, &arena, error) : fail_memory(error);
    if (ok && *place->file.text) {
        const char *mmproj = gguf_mmproj_choose(place->file.text, listing->names, listing->count);
        ok = !mmproj || path_format(&place->mmproj, error, "%s", mmproj);
        source->folder = place->folder.text;
        source->gguf = place->file.text;
        source->mmproj = mmproj ? place->mmproj.text : NULL;
        source->guesses_mmproj = !listing->is_known;
    }
    arena_free(&arena);
    return ok;
}
