/* The rows that are with the model. They go in and come out in the input's order, whatever order they are answered in.
 */
#ifndef DECISOR_COMMANDS_BATCH_ROW_QUEUE_H
#define DECISOR_COMMANDS_BATCH_ROW_QUEUE_H

#include <pthread.h>

#include "input/rows/data_set.h"

enum { MAX_QUEUED_ROWS = 64 };

typedef struct {
    DataRow row;
    Buffer response;
    Error error; /* DECISOR_OK unless the model refused the row */
    bool is_done;
    struct RowQueue *queue;
} QueuedRow;

/* Stays at one address. Close the model before it, so that no callback is left. */
typedef struct RowQueue {
    decisor_model *model;
    pthread_mutex_t lock;
    pthread_cond_t answered;
    QueuedRow slots[MAX_QUEUED_ROWS];
    size_t first, count;
    size_t bytes; /* of the rows' bodies */
} RowQueue;

void row_queue_init(RowQueue *queue);
bool row_queue_is_full(const RowQueue *queue);

/* Takes the row over, and leaves it zeroed. */
void row_queue_add(RowQueue *queue, DataRow *row);

/* Whether the oldest row can be had without waiting. */
bool row_queue_has_answer(RowQueue *queue);

/* Waits for the oldest row. The slot lasts until row_queue_drop(). */
QueuedRow *row_queue_await(RowQueue *queue);
void row_queue_drop(RowQueue *queue);
void row_queue_free(RowQueue *queue);

#endif
