#include "text_file.h"

#include <unistd.h>

#include "base/file.h"
#include "base/utf8.h"
#include "encoding.h"
#include "terminal.h"

const char *text_file_name(const char *path)
{
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

static bool text_decode(Text raw, const char *name, Buffer *text, Error *error)
{
    Utf16 utf16 = {0};
    if (utf16_detect(raw, &utf16))
        return utf16_decode(&utf16, raw, text, error) && utf16_finish(&utf16, error);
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
