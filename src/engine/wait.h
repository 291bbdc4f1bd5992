/* The blocking form of a job, on top of the scheduler's callback. */
#ifndef DECISOR_ENGINE_WAIT_H
#define DECISOR_ENGINE_WAIT_H

#include "engine/scheduler.h"

/* Submits the job and waits for it. While it waits it asks `is_wanted`, which may be NULL, every 50 milliseconds, and
 * cancels the job on a no. */
bool scheduler_run(Scheduler *scheduler, Job *job, bool (*is_wanted)(void *context), void *context, Error *error);

#endif
