/* libmicrohttpd calls request_step() once with the headers, once for each part of the body, and once more at its end.
 */
#include "server/http.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/system.h"
#include "server/body.h"
#include "server/guard.h"

enum {
    MAX_CONNECTIONS = 2048,
    SPARE_DESCRIPTORS = 128,
    IDLE_SECONDS = 75, /* SDKs keep an idle connection for 30 */
    BODY_SILENCE_SECONDS = 10,
    LINGER_SECONDS = 2,
    CONNECTION_BYTES = 64 << 10,
    STACK_BYTES = 1 << 20
};

static void timeout_set(const Call *call, unsigned seconds)
{
    MHD_set_connection_option(call->connection, MHD_CONNECTION_OPTION_TIMEOUT, seconds);
}

static bool has_body(const Call *call)
{
    const char *length = call_header(call, "Content-Length");
    return call_header(call, "Transfer-Encoding") || (length && strcmp(length, "0") != 0);
}

/* A call is counted before the phase is read, so draining either waits for it or it sees the drain. */
static bool models_admit(Call *call)
{
    Server *server = call->server;
    if (call->route->access != ACCESS_MODELS)
        return true;
    server->calls++;
    Phase phase = server->phase;
    call->is_counted = phase == PHASE_READY;
    if (call->is_counted)
        return true;
    server->calls--;
    call_refuse(call, (Refusal){.status = 503,
                                .code = "not_ready",
                                .message = phase == PHASE_DRAINING ? "the server is shutting down"
                                                                   : "the model is loading; try again shortly"});
    return false;
}

static enum MHD_Result call_begin(Server *server, struct MHD_Connection *connection, const char *path,
                                  const char *method, void **state)
{
    Call *call = *state = malloc(sizeof *call);
    if (!call)
        return MHD_NO;
    *call = (Call){.server = server,
                   .connection = connection,
                   .method = method,
                   .route = route_find(path),
                   .started_at = system_seconds()};
    (void)snprintf(call->id, sizeof call->id, "req_%016" PRIx64 "%016" PRIx64, server->id_prefix, ++server->last_id);
    timeout_set(call, BODY_SILENCE_SECONDS);
    /* A reply at this point closes the connection, so one to a request without a body waits for the last step. */
    if ((guard_admit(call) && models_admit(call) && body_begin(call)) || !has_body(call))
        return MHD_YES;
    call->leaves_input = true;
    return call_send(call);
}

static enum MHD_Result request_step(void *server, struct MHD_Connection *connection, const char *path,
                                    const char *method, const char *version, const char *part, size_t *part_bytes,
                                    void **state)
{
    (void)version;
    Call *call = *state;
    if (!call)
        return call_begin(server, connection, path, method, state);
    if (call->is_sent)
        return MHD_NO;
    if (*part_bytes > 0) {
        call->leaves_input = !body_add(call, (Text){part, *part_bytes});
        *part_bytes = 0;
        if (call->leaves_input)
            call_send_directly(call);
        return call->leaves_input ? MHD_NO : MHD_YES;
    }
    /* Setting a timeout where there was none restarts its clock, so time spent computing does not count as idle. */
    timeout_set(call, 0);
    if (call->status == 0)
        call->route->handle(call);
    body_release(call);
    timeout_set(call, IDLE_SECONDS);
    return call_send(call);
}

/* Closing a socket with unread input resets it, and a client that is still sending would never see its refusal. */
static void input_discard(int socket)
{
    char discarded[16384];
    struct pollfd readable = {socket, POLLIN, 0};
    shutdown(socket, SHUT_WR);
    for (double end = system_seconds() + LINGER_SECONDS; system_seconds() < end;)
        if (poll(&readable, 1, 100) != 0 && recv(socket, discarded, sizeof discarded, MSG_DONTWAIT) <= 0)
            return;
}

static void request_end(void *context, struct MHD_Connection *connection, void **state,
                        enum MHD_RequestTerminationCode cause)
{
    (void)context;
    (void)connection;
    Call *call = *state;
    if (!call)
        return;
    body_release(call);
    if (!call->is_sent && cause == MHD_REQUEST_TERMINATED_TIMEOUT_REACHED) {
        call->leaves_input = true;
        body_refuse_slow(call);
        call_send_directly(call);
    } else if (!call->is_sent) {
        call->status = 499;
        call_record(call);
    }
    if (call->is_counted)
        call->server->calls--;
    if (call->leaves_input)
        input_discard(call_socket(call));
    buffer_free(&call->headers);
    buffer_free(&call->reply);
    free(call);
    *state = NULL;
}

static unsigned connection_limit(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    rlim_t wanted = MAX_CONNECTIONS + SPARE_DESCRIPTORS;
    struct rlimit raised = {limit.rlim_max < wanted ? limit.rlim_max : wanted, limit.rlim_max};
    if (limit.rlim_cur < wanted && setrlimit(RLIMIT_NOFILE, &raised) == 0)
        limit = raised;
    return limit.rlim_cur >= wanted ? MAX_CONNECTIONS : (unsigned)(limit.rlim_cur * 7 / 8);
}

struct MHD_Daemon *http_start(Server *server, int listener, Error *error)
{
    struct MHD_Daemon *daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, request_step, server,
        MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_NOTIFY_COMPLETED, request_end, NULL, MHD_OPTION_CONNECTION_LIMIT,
        connection_limit(), MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
        (size_t)CONNECTION_BYTES, MHD_OPTION_THREAD_STACK_SIZE, (size_t)STACK_BYTES, MHD_OPTION_END);
    if (!daemon)
        error_set_system(error, "cannot start the HTTP server");
    return daemon;
}
