/* A model's queue, and the thread that works it off. Every function may be called from any thread. */
#ifndef DECISOR_ENGINE_SCHEDULER_H
#define DECISOR_ENGINE_SCHEDULER_H

#include "engine/job.h"

typedef struct Scheduler Scheduler;

Scheduler *scheduler_start(const Model *model, const decisor_options *options, Error *error);

/* In WebAssembly only the caller's thread can read the model's files, and there may be no other. So there the scheduler
 * has none of its own, and works only in scheduler_work(), a step at a time. */
#ifdef __EMSCRIPTEN__
#define SCHEDULER_HAS_THREAD false
#else
#define SCHEDULER_HAS_THREAD true
#endif
WorkStatus scheduler_work(Scheduler *scheduler);

/* Cancels what is left, waits for the thread, and frees the scheduler. NULL is harmless. */
void scheduler_stop(Scheduler *scheduler);

/* Fails with DECISOR_ERROR_OVERLOADED when the queue is full. On success the job belongs to the scheduler until it
 * calls finish(). `ticket` may be NULL. */
bool scheduler_submit(Scheduler *scheduler, Job *job, uint64_t *ticket, Error *error);
void scheduler_cancel(Scheduler *scheduler, uint64_t ticket);

void scheduler_observe(Scheduler *scheduler, PassObserver observer, void *context);

ModelStatus scheduler_status(Scheduler *scheduler);

#endif
