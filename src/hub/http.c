/* libcurl and the libraries behind it take several milliseconds to load, and most runs find
 * their model in the cache. So it is not linked, but loaded when the first request is due. */
#include "hub/http.h"

#ifdef DECISOR_WITH_HUB

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <time.h>

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

#include "base/arena.h"
#include "hub/settings.h"

enum { MAX_REDIRECTS = 10, CONNECT_SECONDS = 15, RECEIVE_BYTES = 1 << 19, MAX_IGNORED_BYTES = 1 << 16 };

typedef struct {
    CURL *(*easy_init)(void);
    CURLcode (*easy_setopt)(CURL *, CURLoption, ...);
    CURLcode (*easy_perform)(CURL *);
    CURLcode (*easy_getinfo)(CURL *, CURLINFO, ...);
    const char *(*easy_strerror)(CURLcode);
    void (*easy_reset)(CURL *);
    void (*easy_cleanup)(CURL *);
    struct curl_slist *(*slist_append)(struct curl_slist *, const char *);
    void (*slist_free_all)(struct curl_slist *);
    CURLU *(*url)(void);
    CURLUcode (*url_set)(CURLU *, CURLUPart, const char *, unsigned);
    CURLUcode (*url_get)(CURLU *, CURLUPart, char **, unsigned);
    void (*url_cleanup)(CURLU *);
    time_t (*getdate)(const char *, const time_t *);
    void (*free)(void *);
} Curl;

typedef struct {
    char text[320]; /* scheme://host[:port]; empty for anything but a well-formed http or https URL */
    bool secure;
} UrlOrigin;

struct HttpClient {
    Curl curl;
    CURL *handle; /* kept between requests, for its connections */
    struct curl_slist *headers;
    struct curl_slist *headers_with_token; /* NULL without a token */
    Path endpoint;
    UrlOrigin origin;
    char detail[CURL_ERROR_SIZE];
};

/* One request and its answer, which may be a redirect. */
typedef struct {
    const Curl *curl;
    const HttpRequest *request;
    HttpResponse *response;
    Error *error;
    size_t ignored_bytes;
    bool sink_failed;
} HttpTransfer;

static bool symbol_load(void *library, const char *name, void *function, Error *error)
{
    void *address = dlsym(library, name);
    memcpy(function, (const void *)&address, sizeof address);
    return address || fail(error, DECISOR_ERROR_SYSTEM, "libcurl lacks %s; downloads need version 7.62 or later", name);
}

/* The library is never unloaded, nor its global state cleaned up: other threads may be using it. */
static bool library_load(Curl *curl, Error *error)
{
    static const char *const names[] = {"libcurl.so.4", "libcurl-gnutls.so.4", "libcurl-nss.so.4",
                                        "libcurl.so",   "libcurl.4.dylib",     "libcurl.dylib"};
    void *library = NULL;
    for (size_t i = 0; i < COUNT_OF(names) && !library; i++)
        library = dlopen(names[i], RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return fail(error, DECISOR_ERROR_SYSTEM,
                    "downloads need libcurl, and libcurl.so.4 cannot be loaded; install it (libcurl4 on Debian and "
                    "Ubuntu), or download the model with another tool");
#define LOAD(name) symbol_load(library, "curl_" #name, (void *)&curl->name, error)
    return LOAD(easy_init) && LOAD(easy_setopt) && LOAD(easy_perform) && LOAD(easy_getinfo) && LOAD(easy_strerror) &&
           LOAD(easy_reset) && LOAD(easy_cleanup) && LOAD(slist_append) && LOAD(slist_free_all) && LOAD(url) &&
           LOAD(url_set) && LOAD(url_get) && LOAD(url_cleanup) && LOAD(getdate) && LOAD(free);
#undef LOAD
}

static UrlOrigin origin_join(const char *scheme, const char *host, const char *port)
{
    UrlOrigin origin = {.secure = strcmp(scheme, "https") == 0};
    bool usual_port = strcmp(port, origin.secure ? "443" : "80") == 0;
    int length = snprintf(origin.text, sizeof origin.text, "%s://%s%s%s", scheme, host, usual_port ? "" : ":",
                          usual_port ? "" : port);
    bool valid = (origin.secure || strcmp(scheme, "http") == 0) && length > 0 && (size_t)length < sizeof origin.text;
    return valid ? origin : (UrlOrigin){0};
}

/* Uses libcurl's own parser, so that the host that is judged here is the host that it connects to. */
static bool origin_of(const Curl *curl, const char *url, UrlOrigin *origin, Error *error)
{
    CURLU *parts = curl->url();
    if (!parts)
        return fail_memory(error);
    char *scheme = NULL, *host = NULL, *port = NULL;
    CURLUcode code = curl->url_set(parts, CURLUPART_URL, url, 0);
    if (code == CURLUE_OK)
        code = curl->url_get(parts, CURLUPART_SCHEME, &scheme, 0);
    if (code == CURLUE_OK)
        code = curl->url_get(parts, CURLUPART_HOST, &host, 0);
    if (code == CURLUE_OK)
        code = curl->url_get(parts, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT);
    *origin = code == CURLUE_OK ? origin_join(scheme, host, port) : (UrlOrigin){0};
    curl->free(scheme);
    curl->free(host);
    curl->free(port);
    curl->url_cleanup(parts);
    return code != CURLUE_OUT_OF_MEMORY || fail_memory(error);
}

static bool headers_create(HttpClient *client, bool is_hub, Error *error)
{
    /* Sizes and ranges must count the file's own bytes. */
    static const char uncompressed[] = "Accept-Encoding: identity";
    Buffer token = {0}, line = {0};
    bool ok = !is_hub || settings_token(&token, error);
    if (ok && token.length > 0) {
        buffer_printf(&line, "Authorization: Bearer %s", token.data);
        client->headers_with_token = line.failed ? NULL : client->curl.slist_append(NULL, line.data);
        if (!client->headers_with_token || !client->curl.slist_append(client->headers_with_token, uncompressed))
            ok = fail_memory(error);
    }
    buffer_free(&token);
    buffer_free(&line);
    if (!ok)
        return false;
    client->headers = client->curl.slist_append(NULL, uncompressed);
    return client->headers || fail_memory(error);
}

/* Without a `url`, the client is the hub's. */
static bool client_start(HttpClient *client, const char *url, Error *error)
{
    if (!library_load(&client->curl, error))
        return false;
    client->handle = client->curl.easy_init();
    if (!client->handle)
        return fail(error, DECISOR_ERROR_MEMORY, "libcurl could not start: out of memory");
    if (!(url ? path_format(&client->endpoint, error, "%s", url) : settings_endpoint(&client->endpoint, error)) ||
        !origin_of(&client->curl, client->endpoint.text, &client->origin, error))
        return false;
    if (!client->origin.text[0])
        return fail(error, DECISOR_ERROR_ARGUMENT, "%s",
                    url ? "not a well-formed URL; escape any spaces in it"
                        : "HF_ENDPOINT must be a URL that begins with https:// or http://");
    return headers_create(client, !url, error);
}

static HttpClient *client_create(const char *url, Error *error)
{
    HttpClient *client = calloc(1, sizeof *client);
    if (!client) {
        (void)fail_memory(error);
        return NULL;
    }
    if (client_start(client, url, error))
        return client;
    http_close(client);
    return NULL;
}

HttpClient *http_open(Error *error)
{
    return client_create(NULL, error);
}

HttpClient *http_open_anonymous(const char *url, Error *error)
{
    return client_create(url, error);
}

/* Copies the value of a header line, if it has this name. */
static bool header_read(Text line, const char *name, HttpHeader *value)
{
    size_t start = strlen(name), end = line.length;
    if (end < start || strncasecmp(line.data, name, start) != 0)
        return false;
    while (start < end && (unsigned char)line.data[start] <= ' ')
        start++;
    while (start < end && (unsigned char)line.data[end - 1] <= ' ')
        end--;
    *value = (HttpHeader){""};
    memcpy(value->text, line.data + start, size_min(end - start, sizeof value->text - 1));
    return true;
}

/* The number that `text` has before the character `end`. Eighteen digits always fit a file offset. */
static uint64_t number_before(const char *text, char end)
{
    size_t digits = strspn(text, "0123456789");
    return digits > 0 && digits <= 18 && text[digits] == end ? strtoull(text, NULL, 10) : HTTP_UNKNOWN;
}

/* Forgets what belonged to the answer before this one. */
static void response_restart(HttpResponse *response, long status)
{
    *response = (HttpResponse){.status = status,
                               .commit = response->commit,
                               .linked_etag = response->linked_etag,
                               .linked_size = response->linked_size,
                               .content_length = HTTP_UNKNOWN,
                               .range_start = HTTP_UNKNOWN};
}

/* Retry-After holds seconds or a date. */
static uint64_t retry_after_seconds(const Curl *curl, const char *value)
{
    uint64_t seconds = number_before(value, '\0');
    if (seconds != HTTP_UNKNOWN)
        return seconds;
    time_t date = curl->getdate(value, NULL);
    time_t now = time(NULL);
    return date > now ? (uint64_t)(date - now) : 0;
}

/* RateLimit lists quotas, as in `"api";r=0;t=55`: what remains of each, and the seconds until it is renewed. */
static uint64_t rate_limit_seconds(HttpHeader value)
{
    uint64_t longest = 0;
    char *rest = NULL;
    for (char *quota = strtok_r(value.text, ",", &rest); quota; quota = strtok_r(NULL, ",", &rest)) {
        uint64_t remaining = 0, seconds = 0;
        for (const char *at = strchr(quota, ';'); at; at = strchr(at, ';')) {
            at += strspn(at, "; ");
            if ((at[0] == 'r' || at[0] == 't') && at[1] == '=')
                *(at[0] == 'r' ? &remaining : &seconds) = strtoull(at + 2, NULL, 10);
        }
        longest = remaining == 0 && seconds > longest ? seconds : longest;
    }
    return longest;
}

static void retry_header_read(const Curl *curl, Text line, HttpResponse *response)
{
    HttpHeader value;
    uint64_t seconds = 0;
    if (response->status >= 400 && header_read(line, "retry-after:", &value))
        seconds = retry_after_seconds(curl, value.text);
    else if (response->status == 429 && header_read(line, "ratelimit:", &value))
        seconds = rate_limit_seconds(value);
    response->retry_seconds = seconds > response->retry_seconds ? seconds : response->retry_seconds;
}

static size_t header_receive(char *bytes, size_t size, size_t count, void *context)
{
    HttpResponse *response = ((HttpTransfer *)context)->response;
    Text line = {bytes, size * count};
    HttpHeader value;
    if (header_read(line, "HTTP/", &value))
        response_restart(response, strtol(value.text + strcspn(value.text, " "), NULL, 10));
    if (!response->commit.text[0])
        header_read(line, "x-repo-commit:", &response->commit);
    if (!response->linked_etag.text[0])
        header_read(line, "x-linked-etag:", &response->linked_etag);
    if (response->linked_size == HTTP_UNKNOWN && header_read(line, "x-linked-size:", &value))
        response->linked_size = number_before(value.text, '\0');
    header_read(line, "etag:", &response->etag);
    header_read(line, "x-error-code:", &response->error_code);
    header_read(line, "x-error-message:", &response->error_message);
    if (header_read(line, "content-length:", &value))
        response->content_length = number_before(value.text, '\0');
    if (header_read(line, "content-range:", &value) && strncasecmp(value.text, "bytes ", 6) == 0)
        response->range_start = number_before(value.text + 6, '-');
    retry_header_read(((HttpTransfer *)context)->curl, line, response);
    return line.length;
}

static size_t body_receive(char *bytes, size_t size, size_t count, void *context)
{
    HttpTransfer *transfer = context;
    const HttpRequest *request = transfer->request;
    size_t length = size * count;
    if (request->sink && (transfer->response->status == 200 || transfer->response->status == 206)) {
        transfer->sink_failed = !request->sink(request->context, transfer->response, bytes, length, transfer->error);
        return transfer->sink_failed ? 0 : length;
    }
    /* Reading a short error page to its end keeps the connection usable. */
    transfer->ignored_bytes += length;
    return transfer->ignored_bytes > MAX_IGNORED_BYTES ? 0 : length;
}

static CURLcode exchange_perform(HttpClient *client, HttpTransfer *transfer, const char *url, const UrlOrigin *origin)
{
    const HttpRequest *request = transfer->request;
    bool with_token = client->headers_with_token && strcasecmp(origin->text, client->origin.text) == 0;
    const char *certificates = settings_certificates();
    char range[32];
    (void)snprintf(range, sizeof range, "%" PRIu64 "-", request->offset);
    client->detail[0] = '\0';
    client->curl.easy_reset(client->handle);
#define SET(option, value) (code = code ? code : client->curl.easy_setopt(client->handle, CURLOPT_##option, value))
    CURLcode code = CURLE_OK;
    SET(URL, url);
    SET(NOBODY, request->sink ? 0L : 1L);
    SET(RANGE, request->offset > 0 ? range : NULL);
    SET(HTTPHEADER, with_token ? client->headers_with_token : client->headers);
    SET(USERAGENT, "decisor");
    SET(NOSIGNAL, 1L);
    SET(SUPPRESS_CONNECT_HEADERS, 1L);
    SET(CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    SET(LOW_SPEED_LIMIT, 1L);
    SET(LOW_SPEED_TIME, settings_stall_seconds(request->sink != NULL));
    SET(ERRORBUFFER, client->detail);
    SET(HEADERFUNCTION, header_receive);
    SET(HEADERDATA, transfer);
    SET(WRITEFUNCTION, body_receive);
    SET(WRITEDATA, transfer);
    if (certificates)
        SET(CAINFO, certificates);
#undef SET
    /* Only a hint, which libcurl may decline. */
    (void)client->curl.easy_setopt(client->handle, CURLOPT_BUFFERSIZE, (long)RECEIVE_BYTES);
    return code ? code : client->curl.easy_perform(client->handle);
}

static bool exchange_run(HttpClient *client, HttpTransfer *transfer, const char *url, const UrlOrigin *origin)
{
    response_restart(transfer->response, 0);
    CURLcode code = exchange_perform(client, transfer, url, origin);
    if (transfer->sink_failed)
        return false;
    if (code == CURLE_OK || transfer->ignored_bytes > MAX_IGNORED_BYTES)
        return true;
    if (code == CURLE_OUT_OF_MEMORY)
        return fail_memory(transfer->error);
    bool untrusted = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
    transfer->response->transient = !untrusted;
    return fail(transfer->error, DECISOR_ERROR_NETWORK, "%s %s (%s)%s",
                transfer->response->status ? "lost the connection to" : "cannot reach", origin->text,
                client->detail[0] ? client->detail : client->curl.easy_strerror(code),
                untrusted ? "; SSL_CERT_FILE names the certificates to trust" : "");
}

static bool response_is_final(const HttpRequest *request, const HttpResponse *response)
{
    long status = response->status;
    if (status != 301 && status != 302 && status != 303 && status != 307 && status != 308)
        return true;
    return !request->sink && response->commit.text[0] && response->linked_etag.text[0] &&
           response->linked_size != HTTP_UNKNOWN;
}

/* Moves `url` and `origin` on to where the last answer points. */
static bool redirect_follow(HttpClient *client, Buffer *url, UrlOrigin *origin, Error *error)
{
    char *location = NULL;
    UrlOrigin next = {0};
    if (client->curl.easy_getinfo(client->handle, CURLINFO_REDIRECT_URL, &location) == CURLE_OK && location &&
        !origin_of(&client->curl, location, &next, error))
        return false;
    if (!next.text[0])
        return fail(error, DECISOR_ERROR_NETWORK, "%s redirects to something that is no http or https URL",
                    origin->text);
    if (origin->secure && !next.secure)
        return fail(error, DECISOR_ERROR_NETWORK, "%s redirects to %s, which is not encrypted", origin->text,
                    next.text);
    *origin = next;
    buffer_truncate(url, 0);
    buffer_append_string(url, location);
    return buffer_check(url, error);
}

bool http_send(HttpClient *client, HttpRequest request, HttpResponse *response, Error *error)
{
    *response = (HttpResponse){.linked_size = HTTP_UNKNOWN};
    UrlOrigin origin = client->origin;
    Buffer url = {0};
    buffer_printf(&url, "%s%s", client->endpoint.text, request.path);
    bool ok = buffer_check(&url, error);
    for (int redirects = 0; ok; redirects++) {
        HttpTransfer transfer = {.curl = &client->curl, .request = &request, .response = response, .error = error};
        ok = exchange_run(client, &transfer, url.data, &origin);
        if (!ok || response_is_final(&request, response))
            break;
        if (redirects == MAX_REDIRECTS)
            ok = fail(error, DECISOR_ERROR_NETWORK, "%s redirects more than %d times", origin.text, MAX_REDIRECTS);
        else
            ok = redirect_follow(client, &url, &origin, error);
    }
    buffer_free(&url);
    return ok;
}

const char *http_origin(const HttpClient *client)
{
    return client->origin.text;
}

bool http_has_token(const HttpClient *client)
{
    return client->headers_with_token != NULL;
}

void http_close(HttpClient *client)
{
    if (client && client->handle) {
        client->curl.easy_cleanup(client->handle);
        client->curl.slist_free_all(client->headers);
        client->curl.slist_free_all(client->headers_with_token);
    }
    free(client);
}

#else

HttpClient *http_open(Error *error)
{
    error_set(error, DECISOR_ERROR_UNAVAILABLE, "this build cannot download");
    return NULL;
}

HttpClient *http_open_anonymous(const char *url, Error *error)
{
    (void)url;
    return http_open(error);
}

bool http_send(HttpClient *client, HttpRequest request, HttpResponse *response, Error *error)
{
    (void)client;
    (void)request;
    *response = (HttpResponse){0};
    return fail(error, DECISOR_ERROR_UNAVAILABLE, "this build cannot download");
}

const char *http_origin(const HttpClient *client)
{
    (void)client;
    return "";
}

bool http_has_token(const HttpClient *client)
{
    (void)client;
    return false;
}

void http_close(HttpClient *client)
{
    (void)client;
}

#endif
