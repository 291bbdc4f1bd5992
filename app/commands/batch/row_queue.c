#include "commands/batch/row_queue.h"

#include "cli/open_model.h"

/* Enough text for many full passes; a row with media goes over it alone. */
enum { MAX_QUEUED_BYTES = 1 << 18 };

void row_queue_init(RowQueue *queue)
{
    *queue = (RowQueue){.lock = PTHREAD_MUTEX_INITIALIZER, .answered = PTHREAD_COND_INITIALIZER};
}

bool row_queue_is_full(const RowQueue *queue)
{
    return queue->count == MAX_QUEUED_ROWS || (queue->count > 1 && queue->bytes >= MAX_QUEUED_BYTES);
}

static void slot_finish(void *context, const char *response, const decisor_error *error)
{
    QueuedRow *slot = context;
    RowQueue *queue = slot->queue;
    if (error)
        slot->error = *error;
    else
        buffer_append_string(&slot->response, response);
    (void)buffer_check(&slot->response, &slot->error);
    pthread_mutex_lock(&queue->lock);
    slot->is_done = true;
    pthread_cond_signal(&queue->answered);
    pthread_mutex_unlock(&queue->lock);
}

static QueuedRow *slot_await(RowQueue *queue, size_t index)
{
    QueuedRow *slot = &queue->slots[(queue->first + index) % MAX_QUEUED_ROWS];
    pthread_mutex_lock(&queue->lock);
    while (!slot->is_done)
        pthread_cond_wait(&queue->answered, &queue->lock);
    pthread_mutex_unlock(&queue->lock);
    return slot;
}

void row_queue_add(RowQueue *queue, DataRow *row)
{
    size_t index = queue->count++;
    QueuedRow *slot = &queue->slots[(queue->first + index) % MAX_QUEUED_ROWS];
    *slot = (QueuedRow){.row = *row, .queue = queue, .is_done = row->fault != NULL};
    *row = (DataRow){0};
    queue->bytes += slot->row.body.length;
    decisor_request request = request_of(buffer_text(&slot->row.body));
    Error error;
    for (size_t waited = 0; !slot->row.fault; waited++) {
        if (decisor_submit(queue->model, &request, slot_finish, slot, NULL, &error) == DECISOR_OK)
            return;
        if (error.status != DECISOR_ERROR_OVERLOADED || waited == index) {
            slot_finish(slot, NULL, &error);
            return;
        }
        slot_await(queue, waited);
    }
}

bool row_queue_has_answer(RowQueue *queue)
{
    pthread_mutex_lock(&queue->lock);
    bool has_answer = queue->count > 0 && queue->slots[queue->first].is_done;
    pthread_mutex_unlock(&queue->lock);
    return has_answer;
}

QueuedRow *row_queue_await(RowQueue *queue)
{
    return slot_await(queue, 0);
}

void row_queue_drop(RowQueue *queue)
{
    QueuedRow *slot = &queue->slots[queue->first];
    queue->bytes -= slot->row.body.length;
    data_row_free(&slot->row);
    buffer_free(&slot->response);
    queue->first = (queue->first + 1) % MAX_QUEUED_ROWS;
    queue->count--;
}

void row_queue_free(RowQueue *queue)
{
    while (queue->count > 0)
        row_queue_drop(queue);
    pthread_cond_destroy(&queue->answered);
    pthread_mutex_destroy(&queue->lock);
}
