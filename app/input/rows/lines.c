#include "input/rows/lines.h"

#include "base/arena.h"
#include "base/utf8.h"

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
    if (line->text.length + length > MAX_ROW_BYTES) {
        line->fault = "the line is over 64 MiB";
        buffer_free(&line->text);
    }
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

static bool line_decode(Lines *lines, Line *line, Error *error)
{
    TextDecoder *decoder = &lines->stream.decoder;
    if (decoder->converts && !decoder->is_wide) {
        Buffer text = {0};
        decoder_convert(decoder, buffer_text(&line->text), true, &text);
        buffer_free(&line->text);
        line->text = text;
    }
    Text text = text_without_byte_order_mark(buffer_text(&line->text)); /* files that were joined have several */
    if (utf8_valid_length(text.data, text.length) < text.length) {
        (void)decoder_refuse(decoder, lines->count + seen_count(lines) + 1, error);
        return fail_within(error, "%s", lines->stream.name);
    }
    if (text.length < line->text.length) {
        memmove(line->text.data, text.data, text.length);
        buffer_truncate(&line->text, text.length);
    }
    return buffer_check(&line->text, error);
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

bool lines_skip(Lines *lines, uint64_t count, Error *error)
{
    for (const Line *line = NULL; lines->count < count; lines_take(lines, 1)) {
        if (!lines_peek(lines, 0, &line, error))
            return false;
        if (!line)
            break;
    }
    return true;
}

bool lines_are_in_sample(const Lines *lines, size_t ahead)
{
    size_t seen = size_min(ahead, seen_count(lines));
    return ahead < SAMPLE_LINES && (seen == 0 || seen_at(lines, seen - 1)->end - lines->end < SAMPLE_BYTES);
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
