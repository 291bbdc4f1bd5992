#include "input/media_file.h"

#include <stdio.h>
#include <strings.h>

#include "base/decimal.h"
#include "hub/http.h"
#include "media/media.h"

static bool bytes_add(MediaFile *file, const char *bytes, size_t length, Error *error)
{
    size_t limit = file->is_video ? MAX_VIDEO_BYTES : MAX_IMAGE_BYTES;
    if (length > limit - file->bytes.length)
        return fail(error, DECISOR_ERROR_REQUEST, "%s: over the limit of %s bytes for %s", file->name.text,
                    count_text(limit).text,
                    file->is_video ? "a video; shorten or compress it" : "an image; scale it down or compress it");
    buffer_append(&file->bytes, bytes, length);
    return buffer_check(&file->bytes, error);
}

static bool path_read(MediaFile *file, const char *path, Error *error)
{
    if (!path_format(&file->name, error, "%s", path))
        return false;
    FILE *stream = fopen(path, "rb");
    bool ok = stream || fail_system(error, "cannot open %s", path);
    char piece[1 << 16];
    for (size_t length = sizeof piece; ok && length == sizeof piece;) {
        length = fread(piece, 1, sizeof piece, stream);
        ok = ferror(stream) ? fail_system(error, "cannot read %s", path) : bytes_add(file, piece, length, error);
    }
    if (stream)
        (void)fclose(stream);
    if (!ok && error->status == DECISOR_ERROR_SYSTEM)
        error->status = DECISOR_ERROR_ARGUMENT;
    return ok;
}

static bool body_receive(void *file, const HttpResponse *response, const char *bytes, size_t length, Error *error)
{
    (void)response;
    return bytes_add(file, bytes, length, error);
}

static bool url_read(MediaFile *file, const char *url, Error *error)
{
    HttpResponse response;
    HttpClient *client = http_open_anonymous(url, error);
    bool ok = client && path_format(&file->name, error, "%s", http_origin(client)) &&
              http_send(client, (HttpRequest){.path = "", .sink = body_receive, .context = file}, &response, error) &&
              (response.status == 200 || fail(error, DECISOR_ERROR_NETWORK, "%s answers with HTTP %ld; check the URL",
                                              file->name.text, response.status));
    http_close(client);
    return ok;
}

bool media_file_read(MediaFile *file, const char *place, bool is_video, Error *error)
{
    file->is_video = is_video;
    bool is_url = strncasecmp(place, "http://", strlen("http://")) == 0 ||
                  strncasecmp(place, "https://", strlen("https://")) == 0;
    if (!(is_url ? url_read(file, place, error) : path_read(file, place, error)))
        return false;
    return file->bytes.length > 0 || fail(error, DECISOR_ERROR_REQUEST, "%s: the file is empty", file->name.text);
}
