/* The life of a server: listen, load, answer until a signal comes, and finish what was accepted. It listens first, so
 * that health probes get an answer during a long download. */
#include "server/server.h"

#include <errno.h>
#include <netdb.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "cli/terminal.h"
#include "server/guard.h"
#include "server/http.h"
#include "server/lost_pages.h"

static int socket_listen(const struct addrinfo *address)
{
    int listener = socket(address->ai_family, address->ai_socktype, address->ai_protocol);
    if (listener < 0)
        return -1;
    (void)setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(listener, address->ai_addr, address->ai_addrlen) == 0 && listen(listener, SOMAXCONN) == 0)
        return listener;
    int cause = errno;
    close(listener);
    errno = cause;
    return -1;
}

static bool listener_announce(Server *server, int listener, Error *error)
{
    struct sockaddr_storage address = {0};
    socklen_t length = sizeof address;
    char host[NI_MAXHOST] = "";
    char port[NI_MAXSERV] = "";
    (void)getsockname(listener, (struct sockaddr *)&address, &length);
    (void)getnameinfo((struct sockaddr *)&address, length, host, sizeof host, port, sizeof port,
                      NI_NUMERICHOST | NI_NUMERICSERV);
    server->is_loopback = strncmp(host, "127.", 4) == 0 || strcmp(host, "::1") == 0;
    if (!server->is_loopback && !guard_has_key(server) && getenv("DECISOR_API_KEY"))
        return fail(
            error, DECISOR_ERROR_ARGUMENT,
            "DECISOR_API_KEY is empty, so anyone could use the server; give it a key, or unset it to allow that");
    bool is_v6 = address.ss_family == AF_INET6;
    terminal_note("listening on http://%s%s%s:%s", is_v6 ? "[" : "", host, is_v6 ? "]" : "", port);
    if (!server->is_loopback && !guard_has_key(server))
        terminal_note(
            "warning: anyone who can reach this address can use the server; set --api-key or DECISOR_API_KEY");
    return true;
}

static bool listener_open(Server *server, uint64_t port, int *listener, Error *error)
{
    char service[8];
    (void)snprintf(service, sizeof service, "%u", (unsigned)port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *addresses = NULL;
    int status = getaddrinfo(server->host, service, &hints, &addresses);
    if (status != 0 || !addresses)
        return fail(error, DECISOR_ERROR_ARGUMENT, "--host %s: %s", server->host, gai_strerror(status));
    /* Of a name's addresses, IPv4 is the one that clients reach however they spell it. */
    const struct addrinfo *chosen = addresses;
    for (const struct addrinfo *address = addresses; address && chosen->ai_family != AF_INET;
         address = address->ai_next)
        chosen = address->ai_family == AF_INET ? address : chosen;
    *listener = socket_listen(chosen);
    if (*listener < 0)
        error_set_system(error, "cannot listen on %s, port %s (choose another with --host or --port)", server->host,
                         service);
    freeaddrinfo(addresses);
    return *listener >= 0 && listener_announce(server, *listener, error);
}

static bool model_add(Server *server, const char *name, const decisor_options *options, Error *error)
{
    ServedModel *served = &server->models[server->model_count++];
    pthread_mutex_init(&served->metrics.lock, NULL);
    if (!open_model_named(&served->opened, name, options, error))
        return false;
    served->facts = model_facts(served->opened.model);
    const ModelFacts *model = &served->facts;
    served->alias = !model->repository ? NULL : name ? name : model_default_name();
    for (const ServedModel *earlier = server->models; earlier < served; earlier++)
        if (strcmp(earlier->facts.name, model->name) == 0)
            return fail(error, DECISOR_ERROR_ARGUMENT, "two models are named %s, so requests could not tell them apart",
                        model->name);
    terminal_note("loaded %s (%s, %s, threads: %zu)%s", model->name, model->precision, model->isa, model->threads,
                  model->is_calibrated ? "" : "; this stock model is uncalibrated");
    return true;
}

static void pass_observe(void *metrics, size_t rows, size_t tokens, double seconds)
{
    model_metrics_add(metrics, MEASURE_ROWS, (double)rows);
    model_metrics_add(metrics, MEASURE_TOKENS, (double)tokens);
    model_metrics_add(metrics, MEASURE_FORWARD, seconds);
}

/* Brings the weights and the scratch into memory, and shows that the model gives numbers at all. A limit too low even
 * for this request is the user's choice. */
static bool model_warm(ServedModel *served, Error *error)
{
    decisor_request request = request_of(
        text_of("{\"state\":\"\",\"questions\":{\"warm-up\":{\"type\":\"noul\",\"instructions\":\"Ready?\"}}}"));
    char *response = NULL;
    decisor_status status = decisor_ask(served->opened.model, &request, &response, error);
    decisor_free(response);
    model_observe(served->opened.model, pass_observe, &served->metrics);
    return status == DECISOR_OK || status == DECISOR_ERROR_REQUEST;
}

static bool models_load(Server *server, decisor_options options, Error *error)
{
    const Arguments *arguments = server->arguments;
    size_t named = argument_count(arguments, OPTION_MODEL);
    if (options.cache_mb > 0)
        options.cache_mb = (uint32_t)size_max(options.cache_mb / size_max(named, 1), 1);
    if (named == 0 && !model_add(server, NULL, &options, error))
        return false;
    for (size_t i = 0; i < arguments->count; i++)
        if (arguments->items[i].id == OPTION_MODEL && !model_add(server, arguments->items[i].value, &options, error))
            return false;
    server->phase = PHASE_WARMING;
    for (size_t i = 0; i < server->model_count; i++)
        if (!model_warm(&server->models[i], error))
            return false;
    return true;
}

/* Before the models are ready, and at a second signal, there is nothing that the user wants to wait for. */
static void signal_exit(int number)
{
    _exit(128 + number);
}

static void signals_allow(const sigset_t *signals, bool allowed)
{
    pthread_sigmask(allowed ? SIG_UNBLOCK : SIG_BLOCK, signals, NULL);
}

static void server_answer(Server *server, const sigset_t *stops)
{
    int number = 0;
    signals_allow(stops, false);
    lost_pages_catch();
    server->phase = PHASE_READY;
    terminal_note("ready");
    sigwait(stops, &number);
    server->phase = PHASE_DRAINING;
    signals_allow(stops, true);
    terminal_note("draining: finishing the requests in hand; a second signal stops at once");
    while (server->calls > 0)
        nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
}

static bool server_listen(Server *server, const ServerOptions *options, Error *error)
{
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    (void)sigaction(SIGTERM, &(struct sigaction){.sa_handler = signal_exit}, NULL);
    (void)sigaction(SIGINT, &(struct sigaction){.sa_handler = signal_exit}, NULL);
    (void)signal(SIGPIPE, SIG_IGN);
    int listener = -1;
    if (!listener_open(server, options->port, &listener, error))
        return false;
    signals_allow(&stops, false); /* for the threads that this starts */
    struct MHD_Daemon *daemon = http_start(server, listener, error);
    signals_allow(&stops, true);
    bool ok = daemon && models_load(server, options->model, error);
    if (ok)
        server_answer(server, &stops);
    if (daemon)
        MHD_stop_daemon(daemon);
    return ok;
}

static void note_log(void *log, const char *message)
{
    log_line(log, "decisor: %s", message);
}

static bool server_listen_with_log(Server *server, const ServerOptions *options, Error *error)
{
    if (!(server->log = log_start(error)))
        return false;
    terminal_divert_notes(note_log, server->log);
    bool ok = server_listen(server, options, error);
    terminal_divert_notes(NULL, NULL);
    log_stop(server->log);
    return ok;
}

/* By default glibc gives every few threads a heap, and keeps what large bodies have freed in each. */
static void heap_configure(void)
{
#ifdef __GLIBC__
    mallopt(M_ARENA_MAX, 4);
    mallopt(M_MMAP_THRESHOLD, 512 << 10);
#endif
}

bool server_run(const Arguments *arguments, const ServerOptions *options, Error *error)
{
    heap_configure();
    Arena arena = {0};
    Server *server = arena_array(&arena, Server, 1);
    ServedModel *models = arena_array(&arena, ServedModel, argument_count(arguments, OPTION_MODEL) + 1);
    if (!server || !models) {
        arena_free(&arena);
        return fail_memory(error);
    }
    server->arguments = arguments;
    server->host = options->host;
    server->max_body_bytes = options->max_body_bytes;
    server->models = models;
    if (getentropy(&server->id_prefix, sizeof server->id_prefix) != 0)
        server->id_prefix = (uint64_t)time(NULL);
    for (HeavyWork work = 0; work < HEAVY_WORK_COUNT; work++)
        pthread_mutex_init(&server->work_locks[work], NULL);
    pthread_mutex_init(&server->metrics.lock, NULL);
    bool ok = guard_check_settings(server, error) && server_listen_with_log(server, options, error);
    for (size_t i = 0; i < server->model_count; i++)
        open_model_close(&models[i].opened);
    arena_free(&arena);
    return ok;
}
