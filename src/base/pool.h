/* Threads that share out the items of one loop at a time. The caller works too, as thread 0. */
#ifndef DECISOR_BASE_POOL_H
#define DECISOR_BASE_POOL_H

#include <pthread.h>

#include "base/error.h"

typedef struct Pool Pool;
typedef void (*PoolTask)(void *context, size_t item, size_t thread);

Pool *pool_create(size_t threads, Error *error);
void pool_free(Pool *pool);
size_t pool_threads(const Pool *pool);

/* Runs `task` for items 0 to count - 1 and returns when all are done. One caller at a time.
 *
 * Each thread starts on its own stretch of consecutive items, and then helps with the others'. So a thread usually
 * gets item + 1 next, and the same items in the next loop, which keeps their data in its cache. */
void pool_run(Pool *pool, size_t count, PoolTask task, void *context);

/* Starts a thread that never handles signals: those belong to the program that embeds us. */
bool thread_start(pthread_t *thread, void *(*run)(void *), void *context, Error *error);

#endif
