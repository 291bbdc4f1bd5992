#include "backend/ggml/prefix_pool.h"

#include <stdlib.h>

enum {
    MOST_INDICES = 1 << 24,
    ROWS_SHARE = 4 /* of a recurrent model's pool; its states take the rest */
};

static int32_t index_take(IndexPool *indices)
{
    int32_t index = indices->first_free;
    if (index)
        indices->first_free = indices->links[index];
    else
        index = (int32_t)indices->next_unused++;
    indices->links[index] = 1;
    return index;
}

static void index_release(IndexPool *indices, int32_t index)
{
    if (index < POOL_FIRST || --indices->links[index] > 0)
        return;
    indices->links[index] = indices->first_free;
    indices->first_free = index;
}

static bool indices_open(IndexPool *indices, size_t bytes, size_t item_bytes, Error *error)
{
    size_t capacity = item_bytes ? size_min(bytes / item_bytes, MOST_INDICES) : 0;
    *indices =
        (IndexPool){capacity, .next_unused = POOL_FIRST, .links = calloc(POOL_FIRST + capacity, sizeof(int32_t))};
    return indices->links || fail_memory(error);
}

static void sizes_find(PrefixPool *pool, const DeviceWeights *weights)
{
    const Backbone *backbone = weights->text.backbone;
    const DeltaShape *delta = &backbone->delta;
    for (size_t i = 0; i < backbone->layer_count; i++) {
        if (backbone->layers[i].mixer == MIXER_ATTENTION)
            pool->row_bytes += 2 * key_stride(backbone) * ggml_type_size(key_type(weights));
        else
            pool->slot_bytes += (delta_state_floats(delta) + CONV_WINDOW * conv_channels(delta)) * sizeof(float);
    }
}

/* Vulkan bounds the size of a tensor that an operation reads. */
static bool device_gathers(const Queue *queue, const Node *table)
{
    TensorGroup group;
    Error ignored;
    bool can = tensor_group_open(&group, 3, 0, &ignored);
    if (can) {
        Node *rows = ggml_dup_tensor(group.context, table);
        can = ggml_backend_dev_supports_op(
            queue->device, ggml_get_rows(group.context, rows, tensor_group_add(&group, GGML_TYPE_I32, 1, 1)));
    }
    tensor_group_close(&group, queue);
    return can;
}

static void layers_declare(PrefixPool *pool, const DeviceWeights *weights)
{
    const Backbone *backbone = weights->text.backbone;
    size_t slots = POOL_FIRST + pool->slots.capacity;
    for (size_t i = 0; i < backbone->layer_count; i++) {
        PoolLayer *layer = &pool->layers[i];
        if (backbone->layers[i].mixer == MIXER_ATTENTION) {
            layer->keys_values = tensor_group_add(&pool->tensors, key_type(weights), POOL_FIRST + pool->rows.capacity,
                                                  2 * key_stride(backbone));
            continue;
        }
        layer->states = tensor_group_add(&pool->tensors, GGML_TYPE_F32, slots, delta_state_floats(&backbone->delta));
        layer->windows =
            tensor_group_add(&pool->tensors, GGML_TYPE_F32, slots, CONV_WINDOW * conv_channels(&backbone->delta));
    }
}

static bool pool_try(PrefixPool *pool, const DeviceWeights *weights, size_t bytes, const Queue *queue, Error *error)
{
    size_t layer_count = weights->text.backbone->layer_count;
    sizes_find(pool, weights);
    size_t row_budget = pool->slot_bytes ? bytes / ROWS_SHARE : bytes;
    if (!(pool->layers = calloc(layer_count, sizeof *pool->layers)))
        return fail_memory(error);
    if (!indices_open(&pool->rows, row_budget, pool->row_bytes, error) ||
        !indices_open(&pool->slots, bytes - row_budget, pool->slot_bytes, error) ||
        !tensor_group_open(&pool->tensors, 2 * layer_count, 0, error))
        return false;
    layers_declare(pool, weights);
    struct ggml_context *context = pool->tensors.context;
    for (Node *node = ggml_get_first_tensor(context); node; node = ggml_get_next_tensor(context, node))
        if (bytes > 0 && !device_gathers(queue, node))
            return false;
    if (!tensor_group_allocate(&pool->tensors, queue, "hold this model's state", error))
        return false;
    for (Node *node = ggml_get_first_tensor(context); node; node = ggml_get_next_tensor(context, node))
        ggml_backend_tensor_memset(node, 0, POOL_ZEROS, node->nb[1]);
    return true;
}

/* Passes need the other half. */
bool prefix_pool_open(PrefixPool *pool, const DeviceWeights *weights, size_t budget_bytes, const Queue *queue,
                      Error *error)
{
    size_t total_bytes = 0;
    for (size_t bytes = size_min(budget_bytes, queue_free_bytes(queue, &total_bytes) / 2);; bytes /= 2) {
        if (pool_try(pool, weights, bytes, queue, error))
            return true;
        prefix_pool_close(pool, queue);
        if (bytes == 0)
            return false;
    }
}

void prefix_pool_close(PrefixPool *pool, const Queue *queue)
{
    TensorGroup tensors = pool->tensors;
    free(pool->layers);
    free(pool->rows.links);
    free(pool->slots.links);
    memset(pool, 0, sizeof *pool);
    tensor_group_close(&tensors, queue);
}

static size_t rows_needed(const PrefixPool *pool, size_t length)
{
    return pool->row_bytes ? length : 0;
}

static size_t slots_needed(const PrefixPool *pool)
{
    return pool->slot_bytes ? 1 : 0;
}

size_t prefix_pool_bytes(const PrefixPool *pool, size_t length)
{
    if (rows_needed(pool, length) > pool->rows.capacity || slots_needed(pool) > pool->slots.capacity)
        return SIZE_MAX;
    return length * pool->row_bytes + pool->slot_bytes;
}

bool prefix_pool_allocate(PrefixPool *pool, Prefix *prefix)
{
    size_t rows = rows_needed(pool, prefix->length);
    if (pool->rows.promised + rows > pool->rows.capacity ||
        pool->slots.promised + slots_needed(pool) > pool->slots.capacity)
        return false;
    DevicePrefix *saved = calloc(1, sizeof *saved + prefix->length * sizeof *saved->rows);
    if (!saved)
        return false;
    pool->rows.promised += rows;
    pool->slots.promised += slots_needed(pool);
    saved->slot = slots_needed(pool) ? index_take(&pool->slots) : POOL_ZEROS;
    prefix->state = saved;
    return true;
}

void prefix_pool_free(PrefixPool *pool, Prefix *prefix)
{
    DevicePrefix *saved = prefix->state;
    for (size_t i = 0; i < prefix->length; i++)
        index_release(&pool->rows, saved->rows[i]);
    index_release(&pool->slots, saved->slot);
    pool->rows.promised -= rows_needed(pool, prefix->length);
    pool->slots.promised -= slots_needed(pool);
    free(saved);
}

int32_t prefix_pool_hold_row(PrefixPool *pool, int32_t row)
{
    if (!pool->row_bytes)
        return POOL_ZEROS;
    if (row == POOL_WASTE)
        return index_take(&pool->rows);
    pool->rows.links[row]++;
    return row;
}
