#include "protocol/multipart.h"

#include <strings.h>

enum { MAX_BOUNDARY_BYTES = 70 };

#define MALFORMED ((Fault){.reason = "multipart_malformed"})

static Text text_after(Text text, size_t count)
{
    return (Text){text.data + count, text.length - count};
}

static bool text_skip(Text *text, const char *start)
{
    size_t length = strlen(start);
    if (text->length < length || strncasecmp(text->data, start, length) != 0)
        return false;
    *text = text_after(*text, length);
    return true;
}

static void blanks_skip(Text *text)
{
    while (text->length > 0 && (text->data[0] == ' ' || text->data[0] == '\t'))
        *text = text_after(*text, 1);
}

/* Takes what stands before `mark` out of `rest`, and the mark too. Without a mark it takes all, and is false. */
static bool text_cut(Text *rest, Text mark, Text *before)
{
    *before = *rest;
    for (size_t at = 0; at + mark.length <= rest->length; at++) {
        if (rest->data[at] == mark.data[0] && memcmp(rest->data + at, mark.data, mark.length) == 0) {
            before->length = at;
            *rest = text_after(*rest, at + mark.length);
            return true;
        }
    }
    *rest = text_after(*rest, rest->length);
    return false;
}

/* The value of `; name=value` or `; name="value"` in a header; empty when there is none. */
static Text parameter_find(Text header, const char *name)
{
    Text key, value;
    text_cut(&header, text_of(";"), &value);
    while (text_cut(&header, text_of("="), &key)) {
        bool is_quoted = text_skip(&header, "\"");
        text_cut(&header, text_of(is_quoted ? "\"" : ";"), &value);
        text_skip(&key, ";");
        blanks_skip(&key);
        if (text_skip(&key, name) && key.length == 0)
            return value;
    }
    return text_of("");
}

static Text name_find(Text headers)
{
    for (Text line; headers.length > 0;) {
        text_cut(&headers, text_of("\r\n"), &line);
        if (text_skip(&line, "Content-Disposition:"))
            return parameter_find(line, "name");
    }
    return text_of("");
}

/* `text` lies between two delimiters. */
static bool part_read(Multipart *multipart, Request *outer, Text text, Error *error)
{
    size_t number = multipart->json.data ? multipart->file_count + 2 : 1;
    Text headers;
    blanks_skip(&text);
    if (!text_skip(&text, "\r\n") || !text_cut(&text, text_of("\r\n\r\n"), &headers) || name_find(headers).length == 0)
        return request_refuse(outer, MALFORMED, error,
                              "multipart: part %zu needs a Content-Disposition header with a name, then an empty line",
                              number);
    Text name = name_find(headers);
    if (number == 1) {
        multipart->json = text;
        return text_is(name, "request") ||
               request_refuse(outer, MALFORMED, error,
                              "multipart: the first part must be named \"request\" and hold the JSON");
    }
    if (multipart->file_count == MAX_PARTS)
        return request_refuse(outer, (Fault){.reason = "multipart_malformed", .limit = MAX_PARTS}, error,
                              "multipart: more than %d files; split the request", MAX_PARTS);
    if (text_is(name, "request") || multipart_find(multipart, name))
        return request_refuse(outer, MALFORMED, error, "multipart: part %zu has the name of an earlier one", number);
    multipart->files[multipart->file_count++] = (Part){.name = name, .bytes = text};
    return true;
}

/* Only the first delimiter may come without a line break before it. */
static bool preamble_skip(Text *body, Text delimiter)
{
    Text bare = text_after(delimiter, strlen("\r\n"));
    if (body->length < bare.length || memcmp(body->data, bare.data, bare.length) != 0)
        return text_cut(body, delimiter, &(Text){0});
    *body = text_after(*body, bare.length);
    return true;
}

bool multipart_is_announced(const char *content_type)
{
    Text type = text_of(content_type ? content_type : "");
    return text_skip(&type, "multipart/");
}

bool multipart_read(Multipart *multipart, Request *outer, const char *content_type, Text body, Error *error)
{
    Text boundary = parameter_find(text_of(content_type), "boundary");
    if (boundary.length == 0 || boundary.length > MAX_BOUNDARY_BYTES)
        return request_refuse(outer, MALFORMED, error, "multipart: Content-Type needs a boundary of 1 to %d characters",
                              MAX_BOUNDARY_BYTES);
    char letters[MAX_BOUNDARY_BYTES + 4] = "\r\n--";
    memcpy(letters + 4, boundary.data, boundary.length);
    Text delimiter = {letters, boundary.length + 4};
    *multipart = (Multipart){.files = arena_array(&outer->arena, Part, MAX_PARTS)};
    if (!multipart->files)
        return fail_memory(error);
    if (!preamble_skip(&body, delimiter))
        return request_refuse(outer, MALFORMED, error, "multipart: the body does not hold Content-Type's boundary");
    do {
        Text part;
        if (!text_cut(&body, delimiter, &part))
            return request_refuse(outer, MALFORMED, error, "multipart: the body ends before a part's closing boundary");
        if (!part_read(multipart, outer, part, error))
            return false;
    } while (!text_skip(&body, "--"));
    return true;
}

Part *multipart_find(const Multipart *multipart, Text name)
{
    for (size_t i = 0; multipart && i < multipart->file_count; i++)
        if (multipart->files[i].name.length == name.length && text_compare(multipart->files[i].name, name) == 0)
            return &multipart->files[i];
    return NULL;
}

bool multipart_check_claims(const Multipart *multipart, Request *outer, Error *error)
{
    for (size_t i = 0; i < multipart->file_count; i++)
        if (!multipart->files[i].is_claimed)
            return request_refuse(outer, MALFORMED, error, "multipart: no asset names part %zu in its \"part\"", i + 2);
    return true;
}
