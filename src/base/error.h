/* A function that can fail returns false (or NULL) and leaves the cause in its last argument, which is never NULL. */
#ifndef DECISOR_BASE_ERROR_H
#define DECISOR_BASE_ERROR_H

#include <stdbool.h>

#include "decisor.h"

#define PRINTF_LIKE(format_index, first_index) __attribute__((format(printf, format_index, first_index)))

typedef decisor_error Error;

void error_set(Error *error, decisor_status status, const char *format, ...) PRINTF_LIKE(3, 4);

/* Puts "<prefix>: " before the message. */
void error_add_prefix(Error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* "<message>: <the text of errno>". The status is DECISOR_ERROR_MEMORY for ENOMEM, else DECISOR_ERROR_SYSTEM. */
void error_set_system(Error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* These are false, so that `return fail(...)` reports and leaves. As macros, static analysis can see that too. */
#define fail(...) (error_set(__VA_ARGS__), false)
#define fail_within(...) (error_add_prefix(__VA_ARGS__), false)
#define fail_system(...) (error_set_system(__VA_ARGS__), false)
#define fail_memory(error) fail(error, DECISOR_ERROR_MEMORY, "out of memory")

/* The caller's progress callback with its context. A zeroed one reports nothing. */
typedef struct {
    decisor_progress callback;
    void *context;
} Progress;

static inline void progress_report(Progress progress, const char *stage, const char *item, uint64_t done,
                                   uint64_t total)
{
    if (progress.callback)
        progress.callback(progress.context, stage, item, done, total);
}

#endif
