#include "input/rows/json_lines.h"

#include "input/rows/names.h"

bool line_has_value(const Line *line)
{
    Text text = text_trimmed(buffer_text(&line->text));
    return line->fault || (text.length > 0 && text.data[0] != '#');
}

bool json_lines_advance(Lines *lines, const Line **line, Error *error)
{
    while (lines_peek(lines, 0, line, error)) {
        if (!*line || line_has_value(*line))
            return true;
        lines_take(lines, 1);
    }
    return false;
}

static void nulls_write(Text text, Buffer *output)
{
    size_t done = 0;
    bool is_in_string = false;
    for (size_t at = 0; at < text.length; at++) {
        is_in_string ^= text.data[at] == '"';
        if (is_in_string) {
            at += text.data[at] == '\\';
        } else if (text.length - at >= strlen("NaN") && memcmp(text.data + at, "NaN", strlen("NaN")) == 0) {
            buffer_append(output, text.data + done, at - done);
            buffer_append_string(output, "null");
            done = at + strlen("NaN");
        }
    }
    buffer_append(output, text.data + done, text.length - done);
}

const Json *json_line_parse(Text text, Arena *arena, Error *error)
{
    static const char only_line[] = "line 1, ";
    Buffer mended = {0};
    text = text_trimmed(text);
    if (text_contains(text, "NaN")) {
        nulls_write(text, &mended);
        text = buffer_text(&mended);
    }
    const Json *value = buffer_check(&mended, error) ? json_parse(arena, text, DECISOR_ERROR_REQUEST, error) : NULL;
    buffer_free(&mended);
    char *place = value ? NULL : strstr(error->message, only_line);
    if (place)
        memmove(place, place + strlen(only_line), strlen(place + strlen(only_line)) + 1);
    return value;
}
