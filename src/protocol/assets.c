#include "protocol/assets.h"

#include "protocol/attachment.h"

#define MALFORMED ((Fault){.field = "assets", .reason = "asset_malformed"})

static bool references_check(Request *owner, const Json *source, Error *error)
{
    Fault fault = {.field = "assets", .reason = "asset_reference", .limit = MAX_REFERENCE_BYTES};
    size_t total = 0;
    for (size_t i = 0; i < source->count; i++) {
        Text key = source->members[i].key;
        if (key.length > MAX_REFERENCE_BYTES || strspn(key.data, " \t\n\v\f\r") == key.length)
            return request_refuse(owner, fault, error,
                                  "assets[%zu]: a reference has 1 to 1,024 bytes, and must not be blank", i);
        total += key.length;
    }
    fault.limit = MAX_REFERENCES_BYTES;
    return total <= MAX_REFERENCES_BYTES ||
           request_refuse(owner, fault, error, "assets: the references have over 65,536 bytes together; shorten them");
}

/* The bytes choose the decoder, so the format only has to be on the list. */
static bool format_check(Request *owner, const Attachment *file, const Json *format, Error *error)
{
    static const char *const images[] = {"png",  "jpg", "jpeg", "webp", "heic", "heif",
                                         "avif", "gif", "bmp",  "tif",  "tiff", NULL};
    static const char *const videos[] = {"mp4", "webm", "mov", "mkv", "ts", NULL};
    for (const char *const *name = file->is_video ? videos : images; *name; name++)
        if (json_is_string(format, *name))
            return true;
    if (file->is_video)
        return request_refuse(owner, (Fault){.field = "assets", .reason = "video_format"}, error,
                              "%s: a video's format must be mp4, webm, mov, mkv or ts", file->label);
    return json_is_missing(format) ||
           request_refuse(
               owner, (Fault){.field = "assets", .reason = "image_format"}, error,
               "%s: an image's format must be png, jpg, jpeg, webp, heic, heif, avif, gif, bmp, tif or tiff, or absent",
               file->label);
}

/* The copy lets the body be freed once it is read. */
static bool part_claim(Request *owner, Attachment *file, Part *part, Error *error)
{
    if (!part || part->is_claimed)
        return request_refuse(owner, (Fault){.field = "assets", .reason = "multipart_malformed"}, error, "%s: %s",
                              file->label,
                              part ? "another asset has claimed the same part"
                                   : "\"part\" must name a file of a multipart body, and this body has none so named");
    part->is_claimed = true;
    file->bytes = (Text){arena_copy(&owner->arena, part->bytes), part->bytes.length};
    return file->bytes.data || fail_memory(error);
}

static bool asset_read(Request *owner, Attachment *file, const Json *source, Multipart *multipart, Error *error)
{
    const Json *data = json_get(source, "data_base64");
    const Json *part = json_get(source, "part");
    file->is_video = json_is_string(json_get(source, "type"), "video");
    if (!file->is_video && !json_is_string(json_get(source, "type"), "image"))
        return request_refuse(owner, MALFORMED, error, "%s: must be an object whose type is \"image\" or \"video\"",
                              file->label);
    if (json_is_missing(data) == json_is_missing(part) || !json_is(json_is_missing(data) ? part : data, JSON_STRING))
        return request_refuse(owner, MALFORMED, error,
                              "%s: needs exactly one of the strings data_base64 and part; a path or a URL is never "
                              "opened",
                              file->label);
    if (!format_check(owner, file, json_get(source, "format"), error))
        return false;
    return json_is_missing(data) ? part_claim(owner, file, multipart_find(multipart, json_text(part)), error)
                                 : attachment_decode(owner, file, data, error);
}

bool assets_read(Assets *assets, Request *owner, const Json *body, Multipart *multipart, Error *error)
{
    const Json *source = json_get(body, "assets");
    if (json_is_missing(source) || (source->kind >= JSON_ARRAY && source->count == 0))
        return true;
    if (source->kind != JSON_OBJECT)
        return request_refuse(owner, MALFORMED, error, "assets: must be an object from references to assets, not %s",
                              json_kind_name(source));
    if (!references_check(owner, source, error))
        return false;
    assets->items = arena_array(&owner->arena, Asset, source->count);
    if (!assets->items)
        return fail_memory(error);
    assets->count = source->count;
    for (size_t i = 0; i < source->count; i++) {
        Attachment *file = &assets->items[i].file;
        file->label = attachment_label(owner, "assets[%zu]", i);
        if (!file->label)
            return fail_memory(error);
        if (!asset_read(owner, file, &source->members[i].value, multipart, error))
            return false;
    }
    return references_index(&assets->references, source, &owner->arena, error);
}

bool assets_check_used(const Assets *assets, Request *owner, Error *error)
{
    for (size_t i = 0; i < assets->count; i++)
        if (!assets->items[i].is_used)
            return request_refuse(owner, (Fault){.field = "assets", .reason = "asset_unreferenced"}, error,
                                  "%s: its reference is never used; put it in the state, or leave the asset out",
                                  assets->items[i].file.label);
    return true;
}
