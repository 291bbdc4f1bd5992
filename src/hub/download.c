#include "hub/download.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/decimal.h"
#include "hub/etag.h"

typedef struct {
    HttpClient *client;
    const RemoteFile *remote;
    Progress progress;
    Path folder, blob, partial;
    int descriptor;     /* of the partial file */
    uint64_t done;      /* bytes in the partial file */
    bool has_old_bytes; /* some of them are from an earlier run */
    bool body_started;  /* in the current response */
    bool wrong_range;
} Download;

static bool size_is_known(const Download *download)
{
    return download->remote->size != HTTP_UNKNOWN;
}

static void progress_show(const Download *download, uint64_t done)
{
    progress_report(download->progress, "download", download->remote->name, done,
                    size_is_known(download) ? download->remote->size : 0);
}

/* Shows how far the process that holds the lock has come. */
static void progress_show_other(void *context)
{
    const Download *download = context;
    struct stat status;
    if (stat(download->partial.text, &status) == 0 && (uint64_t)status.st_size < download->remote->size)
        progress_show(download, (uint64_t)status.st_size);
}

static void explain_write_failure(const Download *download, Error *error)
{
    int number = errno;
    if (number != ENOSPC && number != EDQUOT && number != EFBIG) {
        error_set_system(error, "cannot write %s", download->partial.text);
        return;
    }
    const char *cause = number == EFBIG ? "a limit on the size of files" : "the disk is full";
    const char *advice = "make room or set HF_HUB_CACHE to another disk, and run again to resume";
    uint64_t size = download->remote->size;
    if (size_is_known(download) && download->done < size)
        error_set(error, DECISOR_ERROR_SYSTEM, "no space in %s (%s): the file needs %s more, of %s; %s",
                  download->folder.text, cause, bytes_text(size - download->done).text, bytes_text(size).text, advice);
    else
        error_set(error, DECISOR_ERROR_SYSTEM, "no space in %s (%s) after %s; %s", download->folder.text, cause,
                  bytes_text(download->done).text, advice);
}

static bool partial_clear(Download *download, Error *error)
{
    if (ftruncate(download->descriptor, 0) != 0)
        return fail_system(error, "cannot write %s", download->partial.text);
    download->done = 0;
    download->has_old_bytes = false;
    return true;
}

static bool partial_append(Download *download, const char *bytes, size_t length, Error *error)
{
    for (size_t written = 0; written < length;) {
        ssize_t count = pwrite(download->descriptor, bytes + written, length - written, (off_t)download->done);
        if (count < 0 && errno == EINTR)
            continue;
        if (count < 0) {
            explain_write_failure(download, error);
            return false;
        }
        written += (size_t)count;
        download->done += (uint64_t)count;
    }
    return true;
}

static bool body_start(Download *download, const HttpResponse *response, Error *error)
{
    download->body_started = true;
    /* A server may ignore the range and send the whole file. */
    if (response->status == 200 || response->range_start == 0)
        return partial_clear(download, error);
    download->wrong_range = response->range_start != download->done;
    return !download->wrong_range ||
           fail(error, DECISOR_ERROR_NETWORK, "the server sends another part of the file than was asked for");
}

static bool body_receive(void *context, const HttpResponse *response, const char *bytes, size_t length, Error *error)
{
    Download *download = context;
    if (!download->body_started && !body_start(download, response, error))
        return false;
    if (length > download->remote->size - download->done)
        return partial_clear(download, error) &&
               fail(error, DECISOR_ERROR_NETWORK, "the server sends more than the %s bytes that it announced",
                    count_text(download->remote->size).text);
    if (!partial_append(download, bytes, length, error))
        return false;
    progress_show(download, download->done);
    return true;
}

/* Asks once for the rest of the file. */
static bool rest_request(Download *download, HttpResponse *response, Error *error)
{
    download->body_started = download->wrong_range = false;
    HttpRequest request = {download->remote->path.text, body_receive, download, download->done};
    bool ok = http_send(download->client, request, response, error);
    if (ok && response->status != 200 && response->status != 206) {
        remote_explain(download->client, response, error);
        ok = false;
    }
    if (download->wrong_range || (response->status == 416 && request.offset > 0)) {
        response->transient = partial_clear(download, error);
        return false;
    }
    if (ok && size_is_known(download) && download->done < download->remote->size) {
        response->transient = true;
        return fail(error, DECISOR_ERROR_NETWORK, "the server sends only %s of %s bytes",
                    count_text(download->done).text, count_text(download->remote->size).text);
    }
    return ok;
}

/* Only failures in a row count, so a long download survives any number of cuts as long as it gets further. */
static bool rest_receive(Download *download, Error *error)
{
    uint64_t furthest = download->done;
    unsigned failures = 0;
    HttpResponse response;
    progress_show(download, download->done);
    while (download->done != download->remote->size && !rest_request(download, &response, error)) {
        failures = download->done > furthest ? 1 : failures + 1;
        furthest = download->done > furthest ? download->done : furthest;
        if (remote_wait_to_retry(&response, failures, download->remote->name, download->progress))
            continue;
        if (error->status == DECISOR_ERROR_NETWORK && download->done > 0)
            return fail(error, DECISOR_ERROR_NETWORK, "%s; %s are kept, run again to resume", error->message,
                        bytes_text(download->done).text);
        return false;
    }
    return true;
}

static bool partial_complete(Download *download, Error *error)
{
    const RemoteFile *remote = download->remote;
    if (download->done > remote->size && !partial_clear(download, error))
        return false;
    for (;;) {
        bool matches = false;
        if (!rest_receive(download, error) ||
            !etag_check(&remote->etag, download->partial.text, remote->name, download->progress, &matches, error))
            return false;
        if (matches)
            return true;
        /* What an earlier run left may be to blame, and then a fresh start helps. */
        bool try_again = download->has_old_bytes;
        if (!partial_clear(download, error))
            return false;
        if (!try_again)
            return fail(error, DECISOR_ERROR_NETWORK,
                        "the download's hash differs from the one that the hub gives, so it was discarded; try again, "
                        "and suspect a proxy or mirror if this repeats");
    }
}

/* Later runs trust a blob by its name, so its bytes must reach the disk before its name does. */
static bool partial_publish(const Download *download, Error *error)
{
    if (fsync(download->descriptor) != 0 && errno != EINVAL && errno != ENOTSUP) {
        explain_write_failure(download, error);
        return false;
    }
    return rename(download->partial.text, download->blob.text) == 0 ||
           fail_system(error, "cannot write %s", download->blob.text);
}

static bool blob_download(Download *download, Error *error)
{
    if (!folder_create(download->folder.text, error))
        return false;
    download->descriptor = open(download->partial.text, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (download->descriptor < 0) {
        explain_write_failure(download, error);
        return false;
    }
    off_t size = lseek(download->descriptor, 0, SEEK_END);
    download->done = size > 0 ? (uint64_t)size : 0;
    download->has_old_bytes = size > 0;
    bool ok = partial_complete(download, error) && partial_publish(download, error);
    close(download->descriptor);
    if (!ok && download->done == 0)
        unlink(download->partial.text);
    return ok;
}

static bool content_check(const Download *download, const char *path, bool verify, bool *usable, Error *error)
{
    const RemoteFile *remote = download->remote;
    struct stat status;
    *usable = stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
              (!size_is_known(download) || (uint64_t)status.st_size == remote->size);
    return !*usable || !verify || etag_check(&remote->etag, path, remote->name, download->progress, usable, error);
}

static bool download_under_lock(Download *download, const Cache *cache, bool verify, Error *error)
{
    const RemoteFile *remote = download->remote;
    Path path;
    if (!path_format(&path, error, "%s/snapshots/%s/%s", cache->folder.text, remote->commit.hex, remote->name))
        return false;
    /* In a cache without links the content is in the snapshot itself, where another process may have just put it. */
    bool usable = false;
    Etag linked = cache_linked_etag(path.text);
    if (!linked.text[0] && !content_check(download, path.text, verify, &usable, error))
        return false;
    if (usable)
        return true;
    return content_check(download, download->blob.text, verify, &usable, error) &&
           (usable || blob_download(download, error)) &&
           cache_link(cache, remote->commit, remote->name, &remote->etag, !usable, error);
}

bool download_file(HttpClient *client, const Cache *cache, const RemoteFile *remote, bool verify, Progress progress,
                   Error *error)
{
    Download download = {.client = client, .remote = remote, .progress = progress};
    int lock = -1;
    if (!path_format(&download.folder, error, "%s/blobs", cache->folder.text) ||
        !path_format(&download.blob, error, "%s/%s", download.folder.text, remote->etag.text) ||
        !path_format(&download.partial, error, "%s.incomplete", download.blob.text) ||
        !cache_lock(cache, &remote->etag, progress_show_other, &download, &lock, error))
        return false;
    bool ok = download_under_lock(&download, cache, verify, error);
    close(lock);
    return ok;
}
