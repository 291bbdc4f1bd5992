/* The server, and the state that its connections share.
 *
 * Each connection has a thread, which reads, checks and tokenizes its request and then sleeps while the model's
 * scheduler works. So a slow or huge request holds up nobody else, and handlers read top to bottom. */
#ifndef DECISOR_SERVER_SERVER_H
#define DECISOR_SERVER_SERVER_H

#include <pthread.h>
#include <stdatomic.h>

#include "cli/open_model.h"
#include "engine/engine.h"
#include "server/log.h"
#include "server/metrics.h"

#define API_VERSION "5.0.0"

typedef struct {
    OpenModel opened;
    ModelFacts facts;
    const char *alias; /* the short name or hub id that it was started with, or NULL */
    ModelMetrics metrics;
} ServedModel;

typedef enum { PHASE_LOADING, PHASE_WARMING, PHASE_READY, PHASE_DRAINING } Phase;

/* Work that takes many times its body's size for a moment. One call at a time does each kind, which bounds the memory,
 * and a slow video holds up only other videos. */
typedef enum { HEAVY_LARGE_BODY, HEAVY_IMAGES, HEAVY_VIDEOS, HEAVY_WORK_COUNT } HeavyWork;

typedef struct {
    const Arguments *arguments;
    const char *host;
    bool is_loopback;
    size_t max_body_bytes;
    uint64_t id_prefix;
    Log *log;

    _Atomic Phase phase;
    ServedModel *models; /* may be read from PHASE_READY on; the first is the default */
    size_t model_count;

    atomic_size_t calls;      /* that were let in, and have not been answered in full */
    atomic_size_t held_bytes; /* by their bodies, decoded and parsed */
    _Atomic uint64_t last_id;
    pthread_mutex_t work_locks[HEAVY_WORK_COUNT];
    HttpMetrics metrics;
} Server;

typedef struct {
    const char *host;
    uint64_t port;
    size_t max_body_bytes;
    decisor_options model;
} ServerOptions;

/* Serves the models that `arguments` name, to the keys, hosts and origins that they list, until a signal comes. */
bool server_run(const Arguments *arguments, const ServerOptions *options, Error *error);

#endif
