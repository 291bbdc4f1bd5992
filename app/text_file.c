#include "text_file.h"

#include <unistd.h>

#include "base/file.h"
#include "base/utf8.h"
#include "terminal.h"

const char *text_file_name(const char *path)
{
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

static void code_point_append(Buffer *text, uint32_t code_point)
{
    char bytes[4];
    buffer_append(text, bytes, utf8_encode(code_point, bytes));
}

static bool utf16_decode(Text raw, bool is_big_endian, Buffer *text, Error *error)
{
    const uint8_t *bytes = (const uint8_t *)raw.data;
    uint32_t high = 0;
    for (size_t at = 0; at + 1 < raw.length; at += 2) {
        uint32_t unit = (uint32_t)bytes[at + !is_big_endian] << 8 | bytes[at + is_big_endian];
        if ((unit >> 10 == 0xDC00 >> 10) != (high != 0) || unit == 0)
            return fail(error, DECISOR_ERROR_ARGUMENT, "not UTF-8 or UTF-16 text (at byte %zu); save it as UTF-8", at);
        if (unit >> 10 != 0xD800 >> 10)
            code_point_append(text, high ? 0x10000 + ((high - 0xD800) << 10) + (unit - 0xDC00) : unit);
        high = unit >> 10 == 0xD800 >> 10 ? unit : 0;
    }
    return (raw.length % 2 == 0 && high == 0) || fail(error, DECISOR_ERROR_ARGUMENT, "the UTF-16 text is cut short");
}

/* Bytes 80 to 9F, where Windows-1252 differs from Unicode; 0 where it has no character. */
static const uint16_t windows_1252[32] = {0x20AC, 0,      0x201A, 0x0192, 0x201E, 0x2026, 0x2020, 0x2021,
                                          0x02C6, 0x2030, 0x0160, 0x2039, 0x0152, 0,      0x017D, 0,
                                          0,      0x2018, 0x2019, 0x201C, 0x201D, 0x2022, 0x2013, 0x2014,
                                          0x02DC, 0x2122, 0x0161, 0x203A, 0x0153, 0,      0x017E, 0x0178};

/* Western text has its accented letters one or two at a time. Longer runs mean another code page, and any well-formed
 * UTF-8 means a mixture; reading either would garble it. */
static bool windows_1252_decode(Text raw, Buffer *text, Error *error)
{
    size_t run = 0;
    for (size_t at = 0; at < raw.length; at++) {
        uint32_t byte = (uint8_t)raw.data[at];
        uint32_t code_point = byte >= 0x80 && byte < 0xA0 ? windows_1252[byte - 0x80] : byte;
        uint32_t ignored = 0;
        run = byte >= 0x80 ? run + 1 : 0;
        if (code_point == 0 || run > 3 || utf8_decode(raw.data + at, raw.length - at, &ignored) > 1)
            return fail(error, DECISOR_ERROR_ARGUMENT, "not UTF-8 text (at byte %zu); save it as UTF-8",
                        utf8_valid_length(raw.data, raw.length));
        code_point_append(text, code_point);
    }
    return true;
}

static bool text_decode(Text raw, const char *name, Buffer *text, Error *error)
{
    const uint8_t *start = (const uint8_t *)(raw.length >= 2 ? raw.data : "  ");
    bool is_big_endian = (start[0] == 0xFE && start[1] == 0xFF) || (start[0] == 0 && start[1] != 0);
    if (is_big_endian || (start[0] == 0xFF && start[1] == 0xFE) || (start[0] != 0 && start[1] == 0))
        return utf16_decode(raw, is_big_endian, text, error);
    if (utf8_valid_length(raw.data, raw.length) == raw.length) {
        buffer_append_text(text, raw);
        return true;
    }
    if (!windows_1252_decode(raw, text, error))
        return false;
    terminal_note("%s is not UTF-8; reading it as Windows-1252", name);
    return true;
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

bool text_file_read(const char *path, Buffer *text, Error *error)
{
    Buffer raw = {0};
    const char *name = text_file_name(path);
    bool ok = strcmp(path, "-") == 0 ? file_read_stream(STDIN_FILENO, name, &raw, error) : file_read(path, &raw, error);
    if (!ok && error->status == DECISOR_ERROR_SYSTEM)
        error->status = DECISOR_ERROR_ARGUMENT;
    ok = ok && (text_decode(buffer_text(&raw), name, text, error) || fail_within(error, "%s", name)) &&
         buffer_check(text, error);
    buffer_free(&raw);
    if (ok)
        line_ends_unify(text);
    return ok;
}
