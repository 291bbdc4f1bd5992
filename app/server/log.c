#include "server/log.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/pool.h"

enum { QUEUE_BYTES = 128 << 10, LINE_BYTES = 2304, PATIENCE_MS = 1000 };

struct Log {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    bool is_stopping;
    atomic_bool is_done;
    _Atomic uint64_t dropped_lines;
    size_t queued_bytes;
    char queue[QUEUE_BYTES];
    char taken[QUEUE_BYTES]; /* the thread's own */
};

/* The only place where the thread can be cancelled. Standard error may be non-blocking, which is not ours to change. */
static bool line_write(const char *line, size_t length)
{
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
    while (length > 0) {
        ssize_t count = write(STDERR_FILENO, line, length);
        if (count >= 0) {
            line += count;
            length -= (size_t)count;
        } else if (errno == EAGAIN) {
            (void)poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, -1);
        } else if (errno != EINTR) {
            break;
        }
    }
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    return length == 0;
}

/* Gives 0 only when the log is stopping. */
static size_t lines_take(Log *log)
{
    pthread_mutex_lock(&log->lock);
    while (log->queued_bytes == 0 && !log->is_stopping)
        pthread_cond_wait(&log->wake, &log->lock);
    size_t bytes = log->queued_bytes;
    memcpy(log->taken, log->queue, bytes);
    log->queued_bytes = 0;
    pthread_mutex_unlock(&log->lock);
    return bytes;
}

/* A line to a write, so that those of processes that share a pipe stay whole. */
static void *log_loop(void *context)
{
    Log *log = context;
    uint64_t reported = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    for (size_t bytes = 0; (bytes = lines_take(log)) > 0;) {
        for (const char *line = log->taken, *end = NULL; line < log->taken + bytes; line = end) {
            end = (const char *)memchr(line, '\n', (size_t)(log->taken + bytes - line)) + 1;
            log->dropped_lines += !line_write(line, (size_t)(end - line));
        }
        uint64_t dropped = log->dropped_lines;
        if (dropped == reported)
            continue;
        int length = snprintf(log->taken, sizeof log->taken,
                              "decisor: %" PRIu64 " lines of this log were dropped, since it was not being read\n",
                              dropped - reported);
        reported = line_write(log->taken, (size_t)length) ? dropped : reported;
    }
    log->is_done = true;
    return NULL;
}

static void log_free(Log *log)
{
    pthread_cond_destroy(&log->wake);
    pthread_mutex_destroy(&log->lock);
    free(log);
}

Log *log_start(Error *error)
{
    Log *log = calloc(1, sizeof *log);
    if (!log) {
        (void)fail_memory(error);
        return NULL;
    }
    pthread_mutex_init(&log->lock, NULL);
    pthread_cond_init(&log->wake, NULL);
    if (thread_start(&log->thread, log_loop, log, error))
        return log;
    log_free(log);
    return NULL;
}

void log_line(Log *log, const char *format, ...)
{
    char line[LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    size_t length = strlen(line);
    line[length++] = '\n';
    pthread_mutex_lock(&log->lock);
    if (length <= QUEUE_BYTES - log->queued_bytes) {
        memcpy(log->queue + log->queued_bytes, line, length);
        log->queued_bytes += length;
    } else {
        log->dropped_lines++;
    }
    pthread_mutex_unlock(&log->lock);
    pthread_cond_signal(&log->wake);
}

uint64_t log_dropped_lines(Log *log)
{
    return log->dropped_lines;
}

void log_stop(Log *log)
{
    pthread_mutex_lock(&log->lock);
    log->is_stopping = true;
    pthread_mutex_unlock(&log->lock);
    pthread_cond_signal(&log->wake);
    for (int waited_ms = 0; !log->is_done && waited_ms < PATIENCE_MS; waited_ms++)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    if (!log->is_done)
        pthread_cancel(log->thread);
    pthread_join(log->thread, NULL);
    log_free(log);
}
