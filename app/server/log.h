/* Standard error, written by a thread of its own, so that a reader who has stopped holds nothing up. */
#ifndef DECISOR_SERVER_LOG_H
#define DECISOR_SERVER_LOG_H

#include "base/error.h"

typedef struct Log Log;

Log *log_start(Error *error);

/* Queues a line, or drops it when too many are waiting. Any thread may call it. */
void log_line(Log *log, const char *format, ...) PRINTF_LIKE(2, 3);
uint64_t log_dropped_lines(Log *log);

/* Waits a second at most for the lines that are left, and frees the log. */
void log_stop(Log *log);

#endif
