/* What the files of `decisor serve` share.
 *
 * Each connection has a thread, which reads, checks and tokenizes its request and then sleeps while the model's
 * scheduler works. So a slow or huge request holds up nobody else, and handlers read top to bottom. */
#ifndef DECISOR_APP_SERVER_H
#define DECISOR_APP_SERVER_H

#include <microhttpd.h>
#include <stdatomic.h>

#include "base/system.h"
#include "cli/command.h"
#include "engine/engine.h"
#include "protocol/refusal.h"
#include "server/log.h"
#include "server/metrics.h"

#define API_VERSION "5.0.0"

typedef struct {
    OpenModel opened;
    ModelFacts facts;
    const char *alias; /* the short name or hub id that it was started with, or NULL */
    ModelMetrics metrics;
} Served;

typedef enum { PHASE_LOADING, PHASE_WARMING, PHASE_READY, PHASE_DRAINING } Phase;

/* Work that takes many times its body's size for a moment. One call at a time does each kind, which bounds the memory,
 * and a slow video holds up only other videos. */
typedef enum { TURN_LARGE_BODY, TURN_IMAGES, TURN_VIDEOS, TURN_COUNT } Turn;

typedef struct {
    const Arguments *arguments;
    const char *host;
    bool is_loopback;
    size_t max_body_bytes;
    uint64_t id_prefix;
    Log *log;

    _Atomic Phase phase;
    Served *models; /* may be read from PHASE_READY on; the first is the default */
    size_t model_count;

    atomic_size_t calls;      /* that were let in, and have not been answered in full */
    atomic_size_t held_bytes; /* by their bodies, decoded and parsed */
    _Atomic uint64_t last_id;
    pthread_mutex_t turns[TURN_COUNT];
    HttpMetrics metrics;
} Server;

typedef struct Call Call;

typedef enum {
    ACCESS_OPEN,  /* always */
    ACCESS_KEY,   /* with the key, if there is one */
    ACCESS_MODELS /* the same, and only while the models are ready */
} Access;

typedef struct {
    const char *method;
    const char *path;
    void (*handle)(Call *call);
    Access access;
    Dialect dialect;
    const Text *script; /* of the playground, or NULL */
} Route;

typedef enum { CODING_NONE, CODING_GZIP, CODING_ZSTD, CODING_UNSUPPORTED } Coding;

/* One request and its reply. */
struct Call {
    Server *server;
    struct MHD_Connection *connection;
    const char *method;
    const Route *route; /* NULL for an unknown path */
    char id[40];
    double started_at;
    bool is_counted;     /* in the server's `calls` */
    uint32_t key_number; /* which of the server's keys it came with, from 1; else 0 */

    Coding coding;
    Buffer body;
    size_t held_bytes;

    unsigned status; /* 0 until there is a reply */
    Buffer headers;  /* names and values, each followed by a NUL */
    Buffer reply;
    const char *content_type; /* NULL for JSON */
    bool is_sent;
    bool leaves_input; /* it was refused before its body had been read */

    /* For the log. */
    const char *model;
    size_t questions, input_tokens;
};

/* http.c */
struct MHD_Daemon *http_start(Server *server, int listener, Error *error);

/* call.c */
const char *call_header(const Call *call, const char *name);
void call_add_header(Call *call, const char *name, const char *value);
void call_refuse(Call *call, Refusal refusal);
void call_refuse_error(Call *call, const Error *error);
int call_socket(const Call *call);
enum MHD_Result call_send(Call *call);

/* libmicrohttpd cannot reply in the middle of a body, so this writes to the socket itself; close it afterwards. */
void call_send_directly(Call *call);

/* Counts the call and writes its log line. */
void call_record(Call *call);

/* guard.c: refuses what must not go further, and adds CORS headers. False when the call has its reply. */
bool guard_admit(Call *call);
bool guard_check_settings(const Server *server, Error *error);
bool guard_has_key(const Server *server);

/* body.c: each is false when it has refused the call. */
bool body_begin(Call *call);
bool body_add(Call *call, Text part);
bool body_decode(Call *call);
void body_release(Call *call);
void body_refuse_slow(Call *call);

/* Counts more memory as the call's, until body_release(). Fails when all calls together hold too much. */
bool body_hold(Call *call, size_t bytes, Error *error);

/* lost_pages.c: keeps the process alive when a mapped file is cut short. No answer may be given once the check fails.
 */
void lost_pages_catch(void);
bool lost_pages_check(Error *error);

/* routes.c */
const Route *route_find(const char *path);

/* decide.c, listing.c and status.c */
void decide_handle(Call *call);
void models_handle(Call *call);
void health_handle(Call *call);
void liveness_handle(Call *call);
void metrics_handle(Call *call);

#endif
