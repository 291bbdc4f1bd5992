#include "rows/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "text_file.h"

enum { READ_BYTES = 1 << 14, MARK_BYTES = 4, GZIP_WINDOW = 16 + MAX_WBITS };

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

static bool kind_detect(Stream *stream, Error *error)
{
    static const char *const others[][2] = {{"PK\3\4", "a spreadsheet or a ZIP archive"},
                                            {"\xD0\xCF\x11\xE0", "a spreadsheet"},
                                            {"PAR1", "a Parquet file"},
                                            {"\x28\xB5\x2F\xFD", "packed with zstd"}};
    while (stream->raw.length < MARK_BYTES && !stream->has_ended)
        if (!raw_read(stream, error))
            return false;
    if (stream->raw.length < MARK_BYTES)
        return true;
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (memcmp(stream->raw.data, others[i][0], MARK_BYTES) == 0)
            return fail(error, DECISOR_ERROR_ARGUMENT, "%s is %s; save it as CSV or JSON Lines", stream->name,
                        others[i][1]);
    stream->is_packed = memcmp(stream->raw.data, "\x1F\x8B", 2) == 0;
    return !stream->is_packed || inflateInit2(&stream->unpacker, GZIP_WINDOW) == Z_OK || fail_memory(error);
}

bool stream_open(Stream *stream, const char *path, Error *error)
{
    struct stat status;
    stream->name = text_file_name(path);
    stream->descriptor = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    stream->is_open = stream->descriptor >= 0;
    bool ok = (stream->is_open && fstat(stream->descriptor, &status) == 0) ||
              fail_system(error, "cannot open %s", stream->name);
    stream->size = ok && S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
    ok = ok && kind_detect(stream, error);
    if (!ok && error->status == DECISOR_ERROR_SYSTEM)
        error->status = DECISOR_ERROR_ARGUMENT;
    return ok;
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

static bool decode(Stream *stream, Buffer *text, Error *error)
{
    Text plain = buffer_text(&stream->plain);
    if (!stream->knows_encoding && plain.length < 2 && !stream->has_ended)
        return true;
    if (!stream->knows_encoding)
        stream->is_utf16 = utf16_detect(plain, &stream->utf16);
    stream->knows_encoding = true;
    if (!stream->is_utf16)
        buffer_append_text(text, plain);
    else if (!utf16_decode(&stream->utf16, plain, text, error) ||
             (stream->has_ended && !utf16_finish(&stream->utf16, error)))
        return false;
    buffer_truncate(&stream->plain, 0);
    return buffer_check(text, error);
}

bool stream_read(Stream *stream, Buffer *text, Error *error)
{
    if (stream->raw.length == 0 && !stream->has_ended && !raw_read(stream, error))
        return false;
    if (!stream->is_packed)
        buffer_append_text(&stream->plain, buffer_text(&stream->raw));
    bool ok = (!stream->is_packed || unpack(stream, error)) && buffer_check(&stream->plain, error) &&
              decode(stream, text, error);
    buffer_truncate(&stream->raw, 0);
    return ok || fail_within(error, "%s", stream->name);
}

bool stream_is_ready(const Stream *stream)
{
    return stream->size > 0 || stream->has_ended || stream->raw.length > 0 ||
           poll(&(struct pollfd){.fd = stream->descriptor, .events = POLLIN}, 1, 0) != 0;
}

void stream_close(Stream *stream)
{
    if (stream->is_open)
        close(stream->descriptor);
    if (stream->is_packed)
        inflateEnd(&stream->unpacker);
    buffer_free(&stream->raw);
    buffer_free(&stream->plain);
    *stream = (Stream){0};
}
