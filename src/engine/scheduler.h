/* A model's queue, and the thread that works it off. Every function may be called from any thread. */
#ifndef DECISOR_ENGINE_SCHEDULER_H
#define DECISOR_ENGINE_SCHEDULER_H

#include "engine/job.h"

typedef struct Scheduler Scheduler;

Scheduler *scheduler_start(const Model *model, const decisor_options *options, Error *error);

/* In WebAssembly only the caller's thread can read the model's files, and there may be no other. So there the scheduler
 * has none of its own, and works only in scheduler_work(): one step, or false when it has no job. */
#ifdef __EMSCRIPTEN__
#define SCHEDULER_HAS_THREAD false
#else
#define SCHEDULER_HAS_THREAD true
#endif
bool scheduler_work(Scheduler *scheduler);

/* Cancels what is left, waits for the thread, and frees the scheduler. NULL is harmless. */
void scheduler_stop(Scheduler *scheduler);

/* Fails with DECISOR_ERROR_OVERLOADED when the queue is full. On success the job belongs to the scheduler until it
 * calls finish(). `ticket` may be NULL. */
bool scheduler_submit(Scheduler *scheduler, Job *job, uint64_t *ticket, Error *error);
void scheduler_cancel(Scheduler *scheduler, uint64_t ticket);

/* Submits the job and waits for it. While it waits it asks `is_wanted`, which may be NULL, every 50 milliseconds, and
 * cancels the job on a no. */
bool scheduler_run(Scheduler *scheduler, Job *job, bool (*is_wanted)(void *context), void *context, Error *error);

/* Called on the scheduler's thread after each pass. Set it while no job is queued. */
typedef void (*PassObserver)(void *context, size_t rows, size_t tokens, double seconds);
void scheduler_observe(Scheduler *scheduler, PassObserver observer, void *context);

typedef struct {
    size_t queued_jobs, queued_tokens; /* waiting or running */
    size_t cache_bytes;
    double step_seconds;    /* how long the current step has been running; 0 when idle */
    bool has_changed_files; /* so every job fails */
    bool has_lost_device;   /* likewise */
} SchedulerStatus;

SchedulerStatus scheduler_status(Scheduler *scheduler);

#endif
