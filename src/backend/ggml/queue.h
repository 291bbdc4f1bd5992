/* A ggml device with its stream of work, which outlives a driver's failures where it can. */
#ifndef DECISOR_BACKEND_GGML_QUEUE_H
#define DECISOR_BACKEND_GGML_QUEUE_H

#include <ggml-backend.h>

#include "backend/driver.h"

typedef struct {
    DeviceFacts facts;
    ggml_backend_dev_t device;
    ggml_backend_t stream;
    size_t threads;
    Precision float_precision; /* what a product of F32 matrices really keeps */
    bool was_stopped;          /* so ggml may still count the stream as busy, and wait for it when it is freed */
    bool is_lost;              /* for good; nothing on it is touched again */
    Error loss;
    ggml_backend_buffer_t staging; /* host memory, pinned where the device has such */
} Queue;

/* Starts with the first two fields and `threads`, and the rest zero. Close it even after a failure. */
bool queue_open(Queue *queue, Error *error);
void queue_close(Queue *queue);

/* All that calls ggml on the device runs inside this. If the driver fails, `work` ends there, and the error says why;
 * so whatever it allocates must be reachable from `context` at once. */
bool queue_run(Queue *queue, bool (*work)(void *context, Error *error), void *context, Error *error);

bool queue_compute(const Queue *queue, struct ggml_cgraph *graph, Error *error);

/* Host memory to upload from, valid until the next call. */
char *queue_staging(Queue *queue, size_t bytes, Error *error);

/* Returns the free bytes; SIZE_MAX if the device cannot tell. */
size_t queue_free_bytes(const Queue *queue, size_t *total_bytes);

/* Always false. `purpose` completes "too little memory to ...". */
bool queue_lacks_memory(const Queue *queue, size_t bytes, const char *purpose, Error *error);

#endif
