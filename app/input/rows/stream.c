#include "input/rows/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "input/file_format.h"
#include "input/text_file.h"
#include "input/user_file.h"

enum { READ_BYTES = 1 << 14, GZIP_WINDOW = 16 + MAX_WBITS };

static bool raw_read(Stream *stream, Error *error)
{
    char bytes[READ_BYTES];
    ssize_t count = 0;
    do
        count = read(stream->descriptor, bytes, sizeof bytes);
    while (count < 0 && errno == EINTR);
    if (count < 0)
        return fail_system(error, "cannot read %s", stream->name);
    buffer_append(&stream->raw, bytes, (size_t)count);
    stream->bytes_read += (size_t)count;
    stream->has_ended = count == 0;
    return buffer_check(&stream->raw, error);
}

static bool unpack(Stream *stream, Error *error)
{
    z_stream *unpacker = &stream->unpacker;
    unpacker->next_in = (Bytef *)stream->raw.data;
    unpacker->avail_in = (uInt)stream->raw.length;
    for (bool is_full = false; unpacker->avail_in > 0 || is_full;) {
        Bytef bytes[READ_BYTES];
        unpacker->next_out = bytes;
        unpacker->avail_out = sizeof bytes;
        int status = inflate(unpacker, Z_NO_FLUSH);
        if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
            return fail(error, DECISOR_ERROR_ARGUMENT, "the gzip data is damaged");
        buffer_append(&stream->plain, bytes, sizeof bytes - unpacker->avail_out);
        stream->is_inside_member = status != Z_STREAM_END;
        is_full = unpacker->avail_out == 0 && stream->is_inside_member;
        if (status == Z_STREAM_END)
            inflateReset(unpacker);
    }
    return !stream->has_ended || !stream->is_inside_member ||
           fail(error, DECISOR_ERROR_ARGUMENT, "the gzip data is cut short");
}

/* Moves what is in `raw`, or else what one read gives, to `plain`. */
static bool plain_read(Stream *stream, Error *error)
{
    if (stream->raw.length == 0 && !stream->has_ended && !raw_read(stream, error))
        return false;
    if (!stream->is_packed)
        buffer_append_text(&stream->plain, buffer_text(&stream->raw));
    bool ok = !stream->is_packed || unpack(stream, error) || fail_within(error, "%s", stream->name);
    buffer_truncate(&stream->raw, 0);
    return ok && buffer_check(&stream->plain, error);
}

static bool start_read(Stream *stream, const char *encoding, Error *error)
{
    _Static_assert((int)MAGIC_BYTES >= (int)BYTE_ORDER_MARK_BYTES, "the start must hold a byte-order mark");
    while (stream->raw.length < 2 && !stream->has_ended)
        if (!raw_read(stream, error))
            return false;
    stream->is_packed = strncmp(buffer_text(&stream->raw).data, "\x1F\x8B", 2) == 0;
    if (stream->is_packed && inflateInit2(&stream->unpacker, GZIP_WINDOW) != Z_OK)
        return fail_memory(error);
    do {
        if (!plain_read(stream, error))
            return false;
    } while (stream->plain.length < MAGIC_BYTES && !stream->has_ended);
    stream->is_fresh = true;
    Text start = buffer_text(&stream->plain);
    return file_format_check(start, stream->name, "CSV or JSON Lines", error) &&
           (decoder_open(&stream->decoder, start, encoding, error) || fail_within(error, "%s", stream->name));
}

bool stream_open(Stream *stream, const char *path, const char *encoding, Error *error)
{
    struct stat status;
    stream->path = path;
    stream->name = text_file_name(path);
    stream->descriptor = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    stream->is_open = stream->descriptor >= 0;
    bool ok = (stream->is_open && fstat(stream->descriptor, &status) == 0) ||
              fail_system(error, "cannot open %s", stream->name);
    stream->size = ok && S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
    return (ok && start_read(stream, encoding, error)) || user_file_fail(error);
}

bool stream_read(Stream *stream, Buffer *text, Error *error)
{
    if (!stream->is_fresh && !plain_read(stream, error))
        return false;
    stream->is_fresh = false;
    Text plain = buffer_text(&stream->plain);
    size_t used = plain.length;
    if (stream->decoder.is_wide)
        used = decoder_convert(&stream->decoder, plain, stream->has_ended, text);
    else
        buffer_append_text(text, plain);
    if (used < plain.length)
        memmove(stream->plain.data, plain.data + used, plain.length - used);
    buffer_truncate(&stream->plain, plain.length - used);
    return buffer_check(text, error);
}

bool stream_is_ready(const Stream *stream)
{
    return stream->size > 0 || stream->has_ended || stream->is_fresh ||
           poll(&(struct pollfd){.fd = stream->descriptor, .events = POLLIN}, 1, 0) != 0;
}

bool stream_is_file(const Stream *stream)
{
    return stream->size > 0 && strcmp(stream->path, "-") != 0 && strcmp(stream->path, "/dev/stdin") != 0;
}

void stream_close(Stream *stream)
{
    if (stream->is_open)
        close(stream->descriptor);
    if (stream->is_packed)
        inflateEnd(&stream->unpacker);
    decoder_close(&stream->decoder);
    buffer_free(&stream->raw);
    buffer_free(&stream->plain);
    *stream = (Stream){0};
}
