#include "server/call.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <time.h>

#include "base/system.h"

const char *call_header(const Call *call, const char *name)
{
    return MHD_lookup_connection_value(call->connection, MHD_HEADER_KIND, name);
}

int call_socket(const Call *call)
{
    return MHD_get_connection_info(call->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

void call_add_header(Call *call, const char *name, const char *value)
{
    buffer_printf(&call->headers, "%s%c%s%c", name, '\0', value, '\0');
}

void call_refuse(Call *call, Refusal refusal)
{
    buffer_free(&call->reply);
    refusal_write(&call->reply, DIALECT_SYSTEM_ONE, &refusal);
    call->status = refusal.status;
}

void call_refuse_error(Call *call, const Error *error)
{
    call_refuse(call, refusal_of_error(call->route->dialect, error));
}

/* The path is the route's and never the client's own text, which may hold anything. */
void call_record(Call *call)
{
    static const char *const methods[] = {"GET", "HEAD", "POST", "OPTIONS", "PUT", "PATCH", "DELETE"};
    const char *method = "OTHER";
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        method = strcmp(call->method, methods[i]) == 0 ? methods[i] : method;
    const char *path = call->route ? call->route->path : "other";
    double seconds = system_seconds() - call->started_at;
    http_metrics_add(&call->server->metrics, path, call->status, seconds);

    char stamp[32] = "";
    char work[320] = "";
    struct tm parts;
    if (gmtime_r(&(time_t){time(NULL)}, &parts))
        (void)strftime(stamp, sizeof stamp, "%Y-%m-%dT%H:%M:%SZ", &parts);
    if (call->model)
        (void)snprintf(work, sizeof work, " model=%.200s questions=%zu tokens=%zu", call->model, call->questions,
                       call->input_tokens);
    log_line(call->server->log, "%s %s %s %u %.1fms %s%s", stamp, method, path, call->status, seconds * 1000, call->id,
             work);
}

/* False when memory ran out, and there is nothing to send. */
static bool reply_complete(Call *call)
{
    if (call->reply.failed) {
        call->content_type = NULL;
        call_refuse(call, (Refusal){.status = 500, .code = "internal_error", .message = "out of memory"});
    }
    call_add_header(call, "Content-Type", call->content_type ? call->content_type : "application/json");
    call_add_header(call, "X-Content-Type-Options", "nosniff");
    call_add_header(call, "x-typesafe-request-id", call->id);
    call_add_header(call, "x-request-id", call->id);
    if (call->status == 429 || call->status == 529 || call->status == 503)
        call_add_header(call, "Retry-After", call->status == 503 ? "5" : "1");
    if (call->leaves_input || call->server->phase == PHASE_DRAINING)
        call_add_header(call, "Connection", "close");
    call->is_sent = true;
    call_record(call);
    return !call->reply.failed && !call->headers.failed;
}

static const char *string_after(const char *string)
{
    return string + strlen(string) + 1;
}

enum MHD_Result call_send(Call *call)
{
    if (!reply_complete(call) || call->status == 499)
        return MHD_NO;
    struct MHD_Response *response =
        MHD_create_response_from_buffer(call->reply.length, call->reply.data, MHD_RESPMEM_MUST_FREE);
    if (!response)
        return MHD_NO;
    call->reply = (Buffer){0};
    const char *end = call->headers.data + call->headers.length;
    for (const char *name = call->headers.data; name < end; name = string_after(string_after(name)))
        MHD_add_response_header(response, name, string_after(name));
    enum MHD_Result result = MHD_queue_response(call->connection, call->status, response);
    MHD_destroy_response(response);
    return result;
}

void call_send_directly(Call *call)
{
    if (!reply_complete(call))
        return;
    Buffer text = {0};
    buffer_printf(&text, "HTTP/1.1 %u %s\r\nContent-Length: %zu\r\n", call->status,
                  MHD_get_reason_phrase_for(call->status), call->reply.length);
    const char *end = call->headers.data + call->headers.length;
    for (const char *name = call->headers.data; name < end; name = string_after(string_after(name)))
        buffer_printf(&text, "%s: %s\r\n", name, string_after(name));
    buffer_printf(&text, "\r\n%s", call->reply.data);
    if (!text.failed)
        (void)send(call_socket(call), text.data, text.length, 0);
    buffer_free(&text);
}
