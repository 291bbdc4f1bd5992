#include "input/media_file.h"

#include <strings.h>

#include "base/decimal.h"
#include "hub/http.h"
#include "input/user_file.h"
#include "media/media.h"

static size_t byte_limit(const MediaFile *file)
{
    return file->is_video ? MAX_VIDEO_BYTES : MAX_IMAGE_BYTES;
}

static bool length_check(const MediaFile *file, Error *error)
{
    return file->bytes.length <= byte_limit(file) ||
           fail(error, DECISOR_ERROR_REQUEST, "%s: over the limit of %s bytes for %s", file->name.text,
                count_text(byte_limit(file)).text,
                file->is_video ? "a video; shorten or compress it" : "an image; scale it down or compress it");
}

static bool path_read(MediaFile *file, const char *path, Error *error)
{
    return path_format(&file->name, error, "%s", path) && user_file_read(path, byte_limit(file), &file->bytes, error) &&
           length_check(file, error);
}

static bool body_receive(void *context, const HttpResponse *response, const char *bytes, size_t length, Error *error)
{
    (void)response;
    MediaFile *file = context;
    buffer_append(&file->bytes, bytes, length);
    return buffer_check(&file->bytes, error) && length_check(file, error);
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
