#include "commands/batch/window.h"

/* Enough text for many full passes; a row with media goes over it alone. */
enum { WINDOW_BYTES = 1 << 18 };

void window_init(Window *window)
{
    *window = (Window){.lock = PTHREAD_MUTEX_INITIALIZER, .answered = PTHREAD_COND_INITIALIZER};
}

bool window_is_full(const Window *window)
{
    return window->count == WINDOW_ROWS || (window->count > 1 && window->bytes >= WINDOW_BYTES);
}

static void slot_finish(void *context, const char *response, const decisor_error *error)
{
    Slot *slot = context;
    Window *window = slot->window;
    if (error)
        slot->error = *error;
    else
        buffer_append_string(&slot->response, response);
    (void)buffer_check(&slot->response, &slot->error);
    pthread_mutex_lock(&window->lock);
    slot->is_done = true;
    pthread_cond_signal(&window->answered);
    pthread_mutex_unlock(&window->lock);
}

static Slot *slot_await(Window *window, size_t index)
{
    Slot *slot = &window->slots[(window->first + index) % WINDOW_ROWS];
    pthread_mutex_lock(&window->lock);
    while (!slot->is_done)
        pthread_cond_wait(&window->answered, &window->lock);
    pthread_mutex_unlock(&window->lock);
    return slot;
}

void window_add(Window *window, DataRow *row)
{
    size_t index = window->count++;
    Slot *slot = &window->slots[(window->first + index) % WINDOW_ROWS];
    *slot = (Slot){.row = *row, .window = window, .is_done = row->fault != NULL};
    *row = (DataRow){0};
    window->bytes += slot->row.body.length;
    decisor_request request = request_of(buffer_text(&slot->row.body));
    Error error;
    for (size_t waited = 0; !slot->row.fault; waited++) {
        if (decisor_submit(window->model, &request, slot_finish, slot, NULL, &error) == DECISOR_OK)
            return;
        if (error.status != DECISOR_ERROR_OVERLOADED || waited == index) {
            slot_finish(slot, NULL, &error);
            return;
        }
        slot_await(window, waited);
    }
}

bool window_has_answer(Window *window)
{
    pthread_mutex_lock(&window->lock);
    bool has_answer = window->count > 0 && window->slots[window->first].is_done;
    pthread_mutex_unlock(&window->lock);
    return has_answer;
}

Slot *window_await(Window *window)
{
    return slot_await(window, 0);
}

void window_drop(Window *window)
{
    Slot *slot = &window->slots[window->first];
    window->bytes -= slot->row.body.length;
    data_row_free(&slot->row);
    buffer_free(&slot->response);
    window->first = (window->first + 1) % WINDOW_ROWS;
    window->count--;
}

void window_free(Window *window)
{
    while (window->count > 0)
        window_drop(window);
    pthread_cond_destroy(&window->answered);
    pthread_mutex_destroy(&window->lock);
}
