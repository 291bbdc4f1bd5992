#include "protocol/attachment.h"

#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

#include "base/base64.h"
#include "base/decimal.h"

enum { LONGEST_HEAD = 256 }; /* of a data URL, before its comma */

const char *attachment_label(Request *request, const char *format, ...)
{
    char label[80];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(label, sizeof label, format, arguments);
    va_end(arguments);
    return arena_copy(&request->arena, text_of(label));
}

static bool refuse_format(Request *request, const Attachment *attachment, const char *cause, Error *error)
{
    return request_refuse(request, (Fault){.reason = attachment->is_video ? "video_format" : "image_format"}, error,
                          "%s: %s", attachment->label, cause);
}

static bool refuse_malformed(Request *request, const Attachment *attachment, const char *cause, Error *error)
{
    return request_refuse(request, (Fault){.reason = attachment->is_video ? "video_malformed" : "image_malformed"},
                          error, "%s: %s", attachment->label, cause);
}

static bool starts_in_any_case(Text text, const char *start)
{
    return text.length >= strlen(start) && strncasecmp(text.data, start, strlen(start)) == 0;
}

static bool type_is_listed(Text head, bool is_video)
{
    static const char *const images[] = {"data:image/", NULL};
    static const char *const videos[] = {"data:video/mp4;",        "data:video/webm;", "data:video/quicktime;",
                                         "data:video/x-matroska;", "data:video/mp2t;", NULL};
    for (const char *const *type = is_video ? videos : images; *type; type++)
        if (starts_in_any_case(head, *type))
            return true;
    return false;
}

/* Leaves what follows the head of the data URL in `text`. A video's codecs parameter may itself hold commas. */
static bool head_skip(Request *request, const Attachment *attachment, Text *text, Error *error)
{
    static const char marker[] = ";base64,";
    if (!type_is_listed(*text, attachment->is_video))
        return refuse_format(request, attachment,
                             attachment->is_video
                                 ? "the data URL must start with data:video/mp4;base64, (or webm, quicktime, "
                                   "x-matroska or mp2t)"
                                 : "the data URL must start with data:image/png;base64, (or another image type)",
                             error);
    for (size_t at = 0; at < size_min(text->length, LONGEST_HEAD); at++) {
        if (starts_in_any_case((Text){text->data + at, text->length - at}, marker)) {
            *text = (Text){text->data + at + strlen(marker), text->length - at - strlen(marker)};
            return true;
        }
    }
    return refuse_format(request, attachment, "the data URL must have \";base64,\" before its data", error);
}

/* Of the files that can be read, only a JPEG starts with a slash in base64. */
static bool names_a_place(Text text)
{
    Text start = {text.data, size_min(text.length, LONGEST_HEAD)};
    return text_contains(start, ":") || text_contains(start, ".") || text_contains(start, "\\") ||
           starts_in_any_case(start, "~") || (starts_in_any_case(start, "/") && !starts_in_any_case(start, "/9j"));
}

bool attachment_decode(Request *request, Attachment *attachment, const Json *value, Error *error)
{
    if (!json_is(value, JSON_STRING))
        return refuse_malformed(request, attachment, "must be a string that holds a data URL or base64", error);
    Text text = json_text(value);
    if (starts_in_any_case(text, "data:")) {
        if (!head_skip(request, attachment, &text, error))
            return false;
    } else if (names_a_place(text)) {
        return refuse_format(request, attachment,
                             "this looks like a path or a URL, and those are never opened; send the file's bytes as "
                             "a base64 data URL",
                             error);
    }
    if (text.length == 0)
        return refuse_malformed(request, attachment, "the file is empty", error);
    char *bytes = arena_array(&request->arena, char, text.length / 4 * 3 + 2);
    if (!bytes)
        return fail_memory(error);
    attachment->bytes.data = bytes;
    return base64_decode(text, bytes, &attachment->bytes.length) ||
           refuse_malformed(request, attachment, "not valid base64; it is cut short, or holds other characters", error);
}

static bool room_make(Request *request, Error *error)
{
    if (request->attachment_count < request->attachment_capacity)
        return true;
    size_t capacity = size_max(4, 2 * request->attachment_count);
    Attachment *larger = arena_array(&request->arena, Attachment, capacity);
    if (!larger)
        return fail_memory(error);
    for (size_t i = 0; i < request->attachment_count; i++)
        larger[i] = request->attachments[i];
    request->attachments = larger;
    request->attachment_capacity = capacity;
    return true;
}

bool attachment_add(Request *request, Attachment attachment, Error *error)
{
    if (request->attachment_count == MAX_ATTACHMENTS)
        return request_refuse(request, (Fault){.reason = "request_tokens", .limit = MAX_ATTACHMENTS}, error,
                              "%s: more than %s images and videos make too many tokens for one request",
                              attachment.label, count_text(MAX_ATTACHMENTS).text);
    if (!room_make(request, error))
        return false;
    size_t at = request->attachment_count++;
    for (; !attachment.is_video && at > request->image_count; at--)
        request->attachments[at] = request->attachments[at - 1];
    request->attachments[at] = attachment;
    request->image_count += !attachment.is_video;
    return true;
}

bool attachment_read(Request *request, bool is_video, const char *label, const Json *value, Error *error)
{
    if (!label)
        return fail_memory(error);
    Attachment attachment = {.is_video = is_video, .label = label};
    return attachment_decode(request, &attachment, value, error) && attachment_add(request, attachment, error);
}

static bool list_read(Request *request, const Json *body, const char *field, bool is_video, Error *error)
{
    const Json *list = json_get(body, field);
    if (json_is_missing(list))
        return true;
    if (list->kind != JSON_ARRAY)
        return refuse_malformed(request, &(Attachment){.is_video = is_video, .label = field},
                                "must be an array of data URLs", error);
    for (size_t i = 0; i < list->count; i++)
        if (!attachment_read(request, is_video, attachment_label(request, "%s[%zu]", field, i), &list->items[i], error))
            return false;
    return true;
}

bool attachments_read(Request *request, const Json *body, Error *error)
{
    return list_read(request, body, "images", false, error) && list_read(request, body, "files", false, error) &&
           list_read(request, body, "videos", true, error);
}
