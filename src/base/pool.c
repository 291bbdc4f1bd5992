/* A pass runs hundreds of short loops, so workers spin between them, and sleep once they have been idle for a moment.
 * A loop ends when its items are done, not when every worker has seen it, so a worker that the system has put aside
 * holds nothing up. */
#include "base/pool.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>

#include "base/arena.h"
#include "base/system.h"

enum { SPINS_PER_YIELD = 256, STACK_BYTES = 1 << 20 };
static const double idle_seconds_before_sleep = 0.001;

typedef struct {
    alignas(64) atomic_size_t next;
    size_t end;
    Pool *pool;
    pthread_t thread;
} Worker;

struct Pool {
    alignas(64) atomic_size_t phase; /* odd while a loop is open */
    PoolTask task;
    void *context;
    alignas(64) atomic_size_t busy; /* workers inside the open loop */
    atomic_size_t sleeping;
    atomic_bool stopping;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    Worker *workers;
    size_t threads;
    size_t started;
    Arena arena;
};

/* Returns true now and then, after offering the core to another thread. */
static bool spin(unsigned *spins)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
    if (++*spins % SPINS_PER_YIELD != 0)
        return false;
    sched_yield();
    return true;
}

static void items_run(Pool *pool, size_t thread)
{
    for (size_t i = 0; i < pool->threads; i++) {
        Worker *owner = &pool->workers[(thread + i) % pool->threads];
        while (atomic_load_explicit(&owner->next, memory_order_relaxed) < owner->end) {
            size_t item = atomic_fetch_add_explicit(&owner->next, 1, memory_order_relaxed);
            if (item < owner->end)
                pool->task(pool->context, item, thread);
        }
    }
}

static size_t phase_await_change(Pool *pool, size_t seen)
{
    double sleep_at = 0;
    for (unsigned spins = 0; atomic_load(&pool->phase) == seen;) {
        if (!spin(&spins))
            continue;
        if (sleep_at == 0)
            sleep_at = system_seconds() + idle_seconds_before_sleep;
        if (system_seconds() < sleep_at)
            continue;
        pthread_mutex_lock(&pool->lock);
        atomic_fetch_add(&pool->sleeping, 1);
        while (atomic_load(&pool->phase) == seen)
            pthread_cond_wait(&pool->wake, &pool->lock);
        atomic_fetch_sub(&pool->sleeping, 1);
        pthread_mutex_unlock(&pool->lock);
    }
    return atomic_load(&pool->phase);
}

static void phase_advance(Pool *pool, size_t steps)
{
    atomic_fetch_add(&pool->phase, steps);
    if (atomic_load(&pool->sleeping) > 0) {
        pthread_mutex_lock(&pool->lock);
        pthread_cond_broadcast(&pool->wake);
        pthread_mutex_unlock(&pool->lock);
    }
}

static void *worker_run(void *context)
{
    Worker *worker = context;
    Pool *pool = worker->pool;
    for (size_t phase = 0; !atomic_load(&pool->stopping);) {
        phase = phase_await_change(pool, phase);
        if (phase % 2 == 0)
            continue;
        atomic_fetch_add(&pool->busy, 1);
        if (atomic_load(&pool->phase) == phase)
            items_run(pool, (size_t)(worker - pool->workers));
        atomic_fetch_sub(&pool->busy, 1);
    }
    return NULL;
}

void pool_run(Pool *pool, size_t count, PoolTask task, void *context)
{
    if (count <= 1 || pool->threads == 1) {
        for (size_t item = 0; item < count; item++)
            task(context, item, 0);
        return;
    }
    pool->task = task;
    pool->context = context;
    for (size_t i = 0; i < pool->threads; i++) {
        atomic_store_explicit(&pool->workers[i].next, count * i / pool->threads, memory_order_relaxed);
        pool->workers[i].end = count * (i + 1) / pool->threads;
    }
    phase_advance(pool, 1);
    items_run(pool, 0);
    atomic_fetch_add(&pool->phase, 1);
    for (unsigned spins = 0; atomic_load(&pool->busy) > 0;)
        spin(&spins);
}

bool thread_start(pthread_t *thread, void *(*run)(void *), void *context, Error *error)
{
    sigset_t all;
    sigset_t before;
    pthread_attr_t attributes;
    int status = pthread_attr_init(&attributes);
    if (status == 0) {
        sigfillset(&all);
        sigdelset(&all, SIGBUS); /* a thread raises it itself, and blocked it would bypass the program's handler */
        pthread_attr_setstacksize(&attributes, STACK_BYTES);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        status = pthread_create(thread, &attributes, run, context);
        pthread_sigmask(SIG_SETMASK, &before, NULL);
        pthread_attr_destroy(&attributes);
    }
    errno = status;
    return status == 0 || fail_system(error, "cannot start a thread (too many threads, or too little memory)");
}

Pool *pool_create(size_t threads, Error *error)
{
    Arena arena = {0};
    Pool *pool = arena_array(&arena, Pool, 1);
    Worker *workers = arena_array(&arena, Worker, threads);
    if (!pool || !workers) {
        arena_free(&arena);
        (void)fail_memory(error);
        return NULL;
    }
    pool->arena = arena;
    pool->workers = workers;
    pool->threads = threads;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->wake, NULL);
    for (pool->started = 1; pool->started < threads; pool->started++) {
        Worker *worker = &workers[pool->started];
        worker->pool = pool;
        if (!thread_start(&worker->thread, worker_run, worker, error)) {
            pool_free(pool);
            return NULL;
        }
    }
    return pool;
}

void pool_free(Pool *pool)
{
    if (!pool)
        return;
    atomic_store(&pool->stopping, true);
    phase_advance(pool, 2);
    for (size_t i = 1; i < pool->started; i++)
        pthread_join(pool->workers[i].thread, NULL);
    pthread_cond_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->lock);
    Arena arena = pool->arena;
    arena_free(&arena);
}

size_t pool_threads(const Pool *pool)
{
    return pool->threads;
}
