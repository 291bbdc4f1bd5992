/* The rows that are with the model. They go in and come out in the input's order, whatever order they are answered in.
 */
#ifndef DECISOR_COMMANDS_BATCH_WINDOW_H
#define DECISOR_COMMANDS_BATCH_WINDOW_H

#include <pthread.h>

#include "input/rows/data_set.h"

enum { WINDOW_ROWS = 64 };

typedef struct {
    DataRow row;
    Buffer response;
    Error error; /* DECISOR_OK unless the model refused the row */
    bool is_done;
    struct Window *window;
} Slot;

/* Stays at one address. Close the model before it, so that no callback is left. */
typedef struct Window {
    decisor_model *model;
    pthread_mutex_t lock;
    pthread_cond_t answered;
    Slot slots[WINDOW_ROWS];
    size_t first, count;
    size_t bytes; /* of the rows' bodies */
} Window;

void window_init(Window *window);
bool window_is_full(const Window *window);

/* Takes the row over, and leaves it zeroed. */
void window_add(Window *window, DataRow *row);

/* Whether the oldest row can be had without waiting. */
bool window_has_answer(Window *window);

/* Waits for the oldest row. The slot lasts until window_drop(). */
Slot *window_await(Window *window);
void window_drop(Window *window);
void window_free(Window *window);

#endif
