#include "rows/lines.h"

#include "base/arena.h"
#include "base/utf8.h"
#include "terminal.h"

static size_t seen_count(const Lines *lines)
{
    return lines->seen.length / sizeof(Line) - lines->first;
}

static Line *seen_at(const Lines *lines, size_t index)
{
    return (Line *)(void *)lines->seen.data + lines->first + index;
}

static bool pending_refill(Lines *lines, Error *error)
{
    buffer_truncate(&lines->pending, 0);
    lines->start = 0;
    while (lines->pending.length == 0 && !lines->is_drained) {
        if (!stream_read(&lines->stream, &lines->pending, error))
            return false;
        lines->is_drained = lines->stream.has_ended;
    }
    lines->bytes_read += lines->pending.length;
    return true;
}

static void piece_take(Lines *lines, size_t length, Line *line)
{
    const char *piece = lines->pending.data + lines->start;
    lines->running_checksum = (uint32_t)crc32_z(lines->running_checksum, (const Bytef *)piece, length);
    lines->start += length;
    lines->bytes_cut += length;
    if (line->text.length + length > MAX_ROW_BYTES)
        line->fault = "the line is over 64 MiB";
    if (!line->fault)
        buffer_append(&line->text, piece, length);
}

/* A line ends with LF, CR LF or CR. */
static bool line_cut(Lines *lines, Line *line, Error *error)
{
    for (char last = 0; last != '\n';) {
        if (lines->start == lines->pending.length && !pending_refill(lines, error))
            return false;
        Text rest = {buffer_text(&lines->pending).data + lines->start, lines->pending.length - lines->start};
        if (rest.length == 0 || (last == '\r' && rest.data[0] != '\n'))
            break;
        size_t length = 0;
        do
            last = rest.data[length++];
        while (length < rest.length && last != '\n' && last != '\r');
        piece_take(lines, length, line);
    }
    line->checksum = lines->running_checksum;
    line->end = lines->bytes_cut;
    return buffer_check(&line->text, error);
}

static bool is_ascii(Text text)
{
    uint8_t bits = 0;
    for (size_t i = 0; i < text.length; i++)
        bits |= (uint8_t)text.data[i];
    return bits < 0x80;
}

static void broken_bytes_replace(Text raw, Buffer *text)
{
    while (raw.length > 0) {
        size_t valid = utf8_valid_length(raw.data, raw.length);
        size_t used = size_min(valid + 1, raw.length);
        buffer_append(text, raw.data, valid);
        buffer_append_string(text, used > valid ? "\xEF\xBF\xBD" : "");
        raw = (Text){raw.data + used, raw.length - used};
    }
}

/* A stream cannot be judged as a whole, so its first line that is not ASCII decides. */
static bool line_decode(Lines *lines, Line *line, Error *error)
{
    Text raw = buffer_text(&line->text);
    if (is_ascii(raw))
        return true;
    Buffer text = {0};
    Error ignored;
    if (utf8_valid_length(raw.data, raw.length) == raw.length) {
        lines->has_utf8 |= !lines->has_windows_1252;
        buffer_append_text(&text, text_without_byte_order_mark(raw)); /* files that were joined have several */
    } else if (!lines->has_utf8 && windows_1252_decode(raw, &text, &ignored)) {
        if (!lines->has_windows_1252)
            terminal_note("%s is not UTF-8; reading it as Windows-1252", lines->stream.name);
        lines->has_windows_1252 = true;
    } else {
        line->fault = lines->has_utf8 ? "not UTF-8 text, though earlier lines are; save the file as UTF-8"
                                      : "neither UTF-8 nor Western text in Windows-1252; save the file as UTF-8";
        buffer_truncate(&text, 0);
        broken_bytes_replace(raw, &text);
    }
    buffer_free(&line->text);
    line->text = text;
    return buffer_check(&text, error);
}

bool lines_peek(Lines *lines, size_t ahead, const Line **line, Error *error)
{
    *line = NULL;
    while (seen_count(lines) <= ahead) {
        Line next = {0};
        uint64_t before = lines->bytes_cut;
        bool ok = line_cut(lines, &next, error) && line_decode(lines, &next, error);
        if (ok && lines->bytes_cut > before)
            buffer_append(&lines->seen, &next, sizeof next);
        if (!ok || lines->bytes_cut == before || lines->seen.failed) {
            buffer_free(&next.text);
            return ok && buffer_check(&lines->seen, error);
        }
    }
    *line = seen_at(lines, ahead);
    return true;
}

void lines_take(Lines *lines, size_t count)
{
    for (size_t i = 0; i < count; i++, lines->first++, lines->count++) {
        lines->checksum = seen_at(lines, 0)->checksum;
        lines->end = seen_at(lines, 0)->end;
        buffer_free(&seen_at(lines, 0)->text);
    }
    size_t left = seen_count(lines);
    if (count > 0 && lines->first >= left) {
        memmove(lines->seen.data, seen_at(lines, 0), left * sizeof(Line));
        buffer_truncate(&lines->seen, left * sizeof(Line));
        lines->first = 0;
    }
}

bool lines_are_ready(const Lines *lines)
{
    return seen_count(lines) > 0 || stream_is_ready(&lines->stream) ||
           strchr(buffer_text(&lines->pending).data + lines->start, '\n');
}

double lines_progress(const Lines *lines)
{
    const Stream *stream = &lines->stream;
    if (stream->size == 0 || lines->bytes_read == 0)
        return 0;
    return (double)lines->end / (double)lines->bytes_read * (double)stream->bytes_read / (double)stream->size;
}

void lines_close(Lines *lines)
{
    lines_take(lines, seen_count(lines));
    stream_close(&lines->stream);
    buffer_free(&lines->pending);
    buffer_free(&lines->seen);
    *lines = (Lines){0};
}
