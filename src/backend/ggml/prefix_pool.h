/* Saved prefixes, on the device. They lie in a few large tensors that never move, and a graph finds them by indices
 * that it gets as input; so the same graph serves any prefix. A token's keys and values take one row of each attention
 * layer's tensor, which prefixes with a common start share. DeltaNet's state takes one slot of each of its layers'. */
#ifndef DECISOR_BACKEND_GGML_PREFIX_POOL_H
#define DECISOR_BACKEND_GGML_PREFIX_POOL_H

#include "backend/ggml/weights.h"

enum { CONV_WINDOW = CONVOLUTION_TAPS - 1 };

/* Of rows and slots alike: padding reads the first, which is all zeros, and writes the second. */
enum { POOL_ZEROS, POOL_WASTE, POOL_FIRST };

/* What a Prefix's `state` points to. */
typedef struct {
    int32_t slot;
    int32_t rows[]; /* by position; POOL_ZEROS until the pass that saves it begins */
} DevicePrefix;

typedef struct {
    size_t capacity, promised; /* how many may be, and are, given out; without POOL_FIRST */
    size_t next_unused;
    int32_t first_free;
    int32_t *links; /* how many hold each; or, of a free one, the next that is free */
} IndexPool;

typedef struct {
    Node *keys_values; /* [rows][keys, values][key_stride()] */
    Node *states;      /* [slots][delta_state_floats()] */
    Node *windows;     /* [slots][CONV_WINDOW * conv_channels()]: the convolution's last inputs */
} PoolLayer;

typedef struct {
    TensorGroup tensors;
    PoolLayer *layers;
    size_t row_bytes, slot_bytes; /* over all layers */
    IndexPool rows, slots;
} PrefixPool;

/* ggml's DeltaNet has square states, of only some sizes. Zeros fill the rest. */
static inline size_t delta_side(const DeltaShape *shape)
{
    size_t side = 64;
    while (side < shape->key_width || side < shape->value_width)
        side *= 2;
    return side;
}

static inline size_t delta_state_floats(const DeltaShape *shape)
{
    return shape->value_heads * delta_side(shape) * delta_side(shape);
}

/* So that the values start at a multiple of 256 bytes, as Vulkan may ask. */
static inline size_t key_stride(const Backbone *backbone)
{
    return round_up(backbone->kv_heads * backbone->head_dim, 128);
}

static inline enum ggml_type key_type(const DeviceWeights *weights)
{
    return weights->is_exact ? GGML_TYPE_F32 : GGML_TYPE_F16;
}

/* Takes `budget_bytes`, or less where the device cannot spare that. Close it even after a failure. */
bool prefix_pool_open(PrefixPool *pool, const DeviceWeights *weights, size_t budget_bytes, const Queue *queue,
                      Error *error);
void prefix_pool_close(PrefixPool *pool, const Queue *queue);

/* For Backend's prefix_bytes(), prefix_allocate() and prefix_free(). */
size_t prefix_pool_bytes(const PrefixPool *pool, size_t length);
bool prefix_pool_allocate(PrefixPool *pool, Prefix *prefix);
void prefix_pool_free(PrefixPool *pool, Prefix *prefix);

/* One more prefix holds `row`; or, for POOL_WASTE, a new row, which prefix_pool_allocate() has promised. */
int32_t prefix_pool_hold_row(PrefixPool *pool, int32_t row);

#endif
