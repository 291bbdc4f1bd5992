#include "backend/ggml/queue.h"

#include "backend/ggml/guard.h"
#include "backend/ggml/probe.h"
#include "base/decimal.h"

enum { LEAST_STAGING_BYTES = 4 << 20, KEPT_STAGING_BYTES = 128 << 20 };

typedef struct {
    bool (*work)(void *context, Error *error);
    void *context;
    Error *error;
    bool ok;
} GuardedCall;

static void call_make(void *context)
{
    GuardedCall *call = context;
    call->ok = call->work(call->context, call->error);
}

static bool stream_open(void *context, Error *error)
{
    Queue *queue = context;
    queue->stream = ggml_backend_dev_init(queue->device, NULL);
    if (!queue->stream)
        return fail(error, DECISOR_ERROR_UNAVAILABLE, "%s (%s) cannot be started; check its driver", queue->facts.name,
                    queue->facts.description);
    void *address =
        ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(queue->device), "ggml_backend_set_n_threads");
    ggml_backend_set_n_threads_t threads_set = NULL;
    memcpy((void *)&threads_set, (const void *)&address, sizeof address);
    if (threads_set)
        threads_set(queue->stream, (int)queue->threads);
    return probe_float_precision(queue, &queue->float_precision, error);
}

bool queue_open(Queue *queue, Error *error)
{
    GuardedCall call = {stream_open, queue, error, false};
    GuardCause cause;
    queue->is_lost = !guard_run(call_make, &call, &cause);
    if (queue->is_lost)
        return fail(error, DECISOR_ERROR_UNAVAILABLE, "%s (%s) cannot be started (%s); check its driver",
                    queue->facts.name, queue->facts.description, cause.text);
    return call.ok;
}

static void stream_close(void *context)
{
    const Queue *queue = context;
    ggml_backend_buffer_free(queue->staging);
    if (!queue->was_stopped)
        ggml_backend_free(queue->stream);
}

void queue_close(Queue *queue)
{
    GuardCause ignored;
    if (!queue->is_lost)
        guard_run(stream_close, queue, &ignored);
}

static bool cause_is_memory(Text cause)
{
    return text_contains(cause, "out of memory") || text_contains(cause, "OutOfDeviceMemory") ||
           text_contains(cause, "OutOfMemory") || text_contains(cause, "bad_alloc");
}

/* The old stream is abandoned. If a new one can multiply, it was only that work which failed. */
static bool queue_recover(Queue *queue, const char *cause, Error *error)
{
    Error again;
    queue->was_stopped = true;
    if (queue_open(queue, &again))
        return fail(error, cause_is_memory(text_of(cause)) ? DECISOR_ERROR_MEMORY : DECISOR_ERROR_SYSTEM,
                    "%s failed while computing (%s)", queue->facts.name, cause);
    queue->is_lost = true;
    error_set(&queue->loss, DECISOR_ERROR_SYSTEM, "%s (%s) is lost (%s); check the device, and start the program again",
              queue->facts.name, queue->facts.description, cause);
    *error = queue->loss;
    return false;
}

bool queue_run(Queue *queue, bool (*work)(void *context, Error *error), void *context, Error *error)
{
    if (queue->is_lost) {
        *error = queue->loss;
        return false;
    }
    GuardedCall call = {work, context, error, false};
    GuardCause cause;
    return guard_run(call_make, &call, &cause) ? call.ok : queue_recover(queue, cause.text, error);
}

/* Metal reports success for work that failed, and only logs the failure. */
bool queue_compute(const Queue *queue, struct ggml_cgraph *graph, Error *error)
{
    guard_clear_log();
    enum ggml_status status = ggml_backend_graph_compute(queue->stream, graph);
    guard_stop_if_logged();
    return status == GGML_STATUS_SUCCESS ||
           fail(error, status == GGML_STATUS_ALLOC_FAILED ? DECISOR_ERROR_MEMORY : DECISOR_ERROR_SYSTEM,
                "%s failed while computing (%s)", queue->facts.name, ggml_status_to_string(status));
}

char *queue_staging(Queue *queue, size_t bytes, Error *error)
{
    size_t held = queue->staging ? ggml_backend_buffer_get_size(queue->staging) : 0;
    if (held < bytes || held > size_max(2 * bytes, KEPT_STAGING_BYTES)) {
        ggml_backend_buffer_type_t pinned = ggml_backend_dev_host_buffer_type(queue->device);
        ggml_backend_buffer_t old = queue->staging;
        queue->staging = NULL;
        ggml_backend_buffer_free(old);
        queue->staging = ggml_backend_buft_alloc_buffer(pinned ? pinned : ggml_backend_cpu_buffer_type(),
                                                        size_max(bytes + bytes / 2, LEAST_STAGING_BYTES));
    }
    if (queue->staging)
        return ggml_backend_buffer_get_base(queue->staging);
    (void)fail_memory(error);
    return NULL;
}

size_t queue_free_bytes(const Queue *queue, size_t *total_bytes)
{
    size_t free_bytes = 0;
    ggml_backend_dev_memory(queue->device, &free_bytes, total_bytes);
    return *total_bytes == 0 ? SIZE_MAX : free_bytes;
}

bool queue_lacks_memory(const Queue *queue, size_t bytes, const char *purpose, Error *error)
{
    size_t total_bytes = 0;
    size_t free_bytes = queue_free_bytes(queue, &total_bytes);
    return fail(error, DECISOR_ERROR_MEMORY, "%s has too little memory to %s: that takes %s, and %s of its %s are free",
                queue->facts.name, purpose, bytes_text(bytes).text, bytes_text(size_min(free_bytes, total_bytes)).text,
                bytes_text(total_bytes).text);
}
