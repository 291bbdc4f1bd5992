#include "input/text_file.h"

#include "base/utf8.h"
#include "input/encoding.h"
#include "input/file_format.h"
#include "input/user_file.h"

const char *text_file_name(const char *path)
{
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

static void line_ends_unify(Buffer *text)
{
    Text rest = text_without_byte_order_mark(buffer_text(text));
    size_t length = 0;
    for (size_t at = 0; at < rest.length; at++)
        if (rest.data[at] != '\r' || rest.data[at + 1] != '\n')
            text->data[length++] = (char)(rest.data[at] == '\r' ? '\n' : rest.data[at]);
    buffer_truncate(text, length);
}

static bool text_check(TextFile file, const TextDecoder *decoder, Text text, Error *error)
{
    size_t valid = utf8_valid_length(text.data, text.length);
    if (valid == text.length)
        return true;
    size_t line = 1;
    for (size_t at = 0; at < valid; at++)
        line += text.data[at] == '\n';
    if (file.ignores_encoding)
        return fail(error, DECISOR_ERROR_ARGUMENT,
                    "line %zu: not %s text; save it as UTF-8, since --encoding is for the file with the states", line,
                    decoder->name);
    return decoder_refuse(decoder, line, error);
}

static bool text_decode(TextFile file, Text bytes, Buffer *text, Error *error)
{
    TextDecoder decoder = {0};
    bool ok = decoder_open(&decoder, bytes, file.ignores_encoding ? NULL : file.encoding, error);
    if (ok) {
        decoder_convert(&decoder, bytes, true, text);
        line_ends_unify(text);
        ok = buffer_check(text, error) && text_check(file, &decoder, buffer_text(text), error);
    }
    decoder_close(&decoder);
    return ok || fail_within(error, "%s", text_file_name(file.path));
}

bool text_file_read(TextFile file, Buffer *text, Error *error)
{
    Buffer bytes = {0};
    const char *name = text_file_name(file.path);
    bool ok =
        user_file_read(strcmp(file.path, "-") == 0 ? NULL : file.path, file.max_mib << 20, &bytes, error) &&
        (bytes.length <= file.max_mib << 20 ||
         fail(error, DECISOR_ERROR_ARGUMENT, "%s is over the limit of %zu MiB; shorten it", name, file.max_mib)) &&
        file_format_check(buffer_text(&bytes), name, "plain text", error) &&
        text_decode(file, buffer_text(&bytes), text, error);
    buffer_free(&bytes);
    return ok;
}

bool json_lines_file_read(const char *path, const char *encoding, Buffer *text, Error *error)
{
    if (!text_file_read((TextFile){path, encoding, false, MAX_JSON_MIB}, text, error))
        return false;
    size_t length = 0;
    for (size_t at = 0; at < text->length;) {
        const char *end = memchr(text->data + at, '\n', text->length - at);
        size_t line_bytes = end ? (size_t)(end - text->data) - at : text->length - at;
        size_t dropped = text->data[at + strspn(text->data + at, " \t")] == '#' ? line_bytes : 0;
        line_bytes += end != NULL;
        memmove(text->data + length, text->data + at + dropped, line_bytes - dropped);
        length += line_bytes - dropped;
        at += line_bytes;
    }
    buffer_truncate(text, length);
    return true;
}
