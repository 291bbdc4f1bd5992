/* HEAD and GET requests. Redirects are followed here and not by libcurl, because the hub describes a large
 * file in the redirect itself, and because the token must not follow them to another host. */
#ifndef DECISOR_HUB_HTTP_H
#define DECISOR_HUB_HTTP_H

#include "base/file.h"

#define HTTP_UNKNOWN UINT64_MAX

#ifdef DECISOR_WITH_HUB
enum { HTTP_AVAILABLE = 1 };
#else
enum { HTTP_AVAILABLE = 0 };
#endif

typedef struct {
    char text[256]; /* empty when the header is missing; cut short when it is longer */
} HttpHeader;

/* The last answer in a chain of redirects, along with what the hub said about the file on the way. */
typedef struct {
    long status;    /* 0 when nothing answered */
    bool transient; /* the request failed in a way that may pass */
    HttpHeader commit, linked_etag, etag, error_code, error_message;
    uint64_t linked_size, content_length, range_start; /* or HTTP_UNKNOWN */
    uint64_t retry_seconds;                            /* how long the server asks to be left alone, or 0 */
} HttpResponse;

/* Takes the next bytes of a 200 or 206 response; failing ends the request. */
typedef bool (*HttpSink)(void *context, const HttpResponse *response, const char *bytes, size_t length, Error *error);

typedef struct {
    const char *path; /* escaped, and beginning with a slash */
    HttpSink sink;    /* NULL makes this a HEAD request, which ends at a redirect that describes the file */
    void *context;
    uint64_t offset; /* asks for the bytes from here on */
} HttpRequest;

typedef struct HttpClient HttpClient;

/* Loads libcurl, and reads the endpoint and the token. */
HttpClient *http_open(Error *error);

/* A client for a URL that has nothing to do with the hub. It reads no token; give its requests the path "". */
HttpClient *http_open_anonymous(const char *url, Error *error);

/* Succeeds whatever the status, once a whole answer has come. */
bool http_send(HttpClient *client, HttpRequest request, HttpResponse *response, Error *error);

/* The endpoint's scheme, host and port, for messages: its full URL may hold a password. */
const char *http_origin(const HttpClient *client);
bool http_has_token(const HttpClient *client);

/* NULL is harmless. */
void http_close(HttpClient *client);

#endif
