/* When a driver fails, ggml aborts, throws, or only logs. A guard turns each of those into a message. */
#ifndef DECISOR_BACKEND_GGML_GUARD_H
#define DECISOR_BACKEND_GGML_GUARD_H

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    char text[400];
} GuardCause;

/* Takes over ggml's log and its abort handler, which the whole process shares. */
void guard_install(void);

/* False if ggml stopped `work` short. Whatever ggml was using then is in an unknown state. */
bool guard_run(void (*work)(void *context), void *context, GuardCause *cause);

/* Within guard_run(): forgets the errors that ggml has logged; and stops the work if it has logged any since. */
void guard_clear_log(void);
void guard_stop_if_logged(void);

#ifdef __cplusplus
}
#endif

#endif
