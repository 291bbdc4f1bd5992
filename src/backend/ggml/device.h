/* What the files of the ggml backend share.
 *
 * A plan is padded to a Shape. A Frame holds the tensors and graphs of one shape; a pass fills its inputs, and runs a
 * graph a step. Small frames are kept, so a later pass finds the same graph at the same addresses, which is what ggml
 * needs to replay it. ggml lists dimensions innermost first; comments here list them outermost first, as elsewhere. */
#ifndef DECISOR_BACKEND_GGML_DEVICE_H
#define DECISOR_BACKEND_GGML_DEVICE_H

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml.h>

#include "backend/module.h"

enum { WINDOW = CONVOLUTION_TAPS - 1, ROPE_AXES = 4 };

/* On a Vulkan device with subgroups of 8, ggml 0.12 gets a product wrong if either side has 32 rows or fewer. */
enum { LEAST_PRODUCT_ROWS = GGML_MAJOR >= 1 ? 1 : 64 };

typedef struct ggml_tensor Node;

/* Tensors' descriptions, in memory of ours: where ggml's own allocation fails, it ends the process. */
typedef struct {
    struct ggml_context *context;
    void *memory;
    ggml_backend_buffer_t buffer; /* after store_place() */
} Store;

typedef struct {
    Node *weights; /* its rows after `outputs` are padding */
    size_t outputs;
    Node *bias;  /* or NULL */
    float scale; /* of the product */
} Matrix;

typedef struct {
    Node *weights;
    Node *biases; /* with these it is a layer norm */
} DeviceNorm;

typedef struct {
    MixerKind mixer;
    DeviceNorm mixer_norm, mlp_norm;
    Matrix query, key, value;
    DeviceNorm query_norm, key_norm;
    Matrix mixed, delta_gate, decay, strength;
    Node *taps[CONVOLUTION_TAPS], *decay_rate, *decay_bias;
    DeviceNorm delta_norm;
    Matrix mixer_output, gate, up, down;
} DeviceLayer;

/* The language model or its tower. */
typedef struct {
    const Backbone *backbone;
    size_t layer_count; /* that passes go through */
    DeviceLayer *layers;
    DeviceNorm final_norm; /* in the tower, the merger's */
    Matrix patches, merger_in, merger_out;
} Stack;

typedef struct {
    Backend interface;
    DeviceFacts facts;
    ggml_backend_dev_t handle;
    ggml_backend_t queue;
    Pool *pool;
    bool is_exact;
    Arena arena;
    Store weights;
    Stack text, tower;
    struct Frame *idle_frames; /* the most recently used first */
} Device;

/* Tokens that attend together, with the stretch of keys that any of them sees. */
typedef struct {
    size_t first, count;
    size_t first_key, key_count;
} Block;

/* Runs of a similar length whose parents are in earlier waves. DeltaNet takes them as one batch. */
typedef struct {
    size_t length, run_count;
    size_t first_slot; /* of their states */
} Wave;

/* All that a frame's graphs depend on. */
typedef struct {
    const Stack *stack;
    size_t layer_count;
    size_t tokens, reads;
    size_t known;   /* the keys of saved prefixes, which come before the tokens' */
    size_t keys;    /* both, padded */
    size_t origins; /* that rows start from: nothing, and then each saved prefix */
    size_t slots;   /* recurrent states: the origins', and then the runs' */
    bool has_places;
    bool is_stepwise; /* a graph a layer, so that prefixes can be written and read between them */
    size_t block_count, wave_count;
    Block *blocks;
    Wave *waves;
} Shape;

typedef struct {
    Node *tokens; /* [runs][length]: which token each step of the wave takes */
    Node *starts; /* [runs]: the slot that each starts from */
} WaveInputs;

typedef struct {
    struct ggml_cgraph *nodes;
    bool is_placed;
} Graph;

typedef struct Frame {
    struct Frame *next;
    Shape shape;
    Arena arena;
    Store fixed, temporary;
    ggml_gallocr_t allocator; /* of the temporary tensors */
    bool is_reusable;
    Graph *graphs;
    size_t graph_count;

    Node *residual;  /* [tokens][hidden] */
    Node *positions; /* [1 or ROPE_AXES][tokens] */
    Node *pixels;    /* of the tower: [tokens][PATCH_VALUES] */
    Node *reads;     /* the tokens that are read */
    Node *output;    /* [reads][hidden] */

    /* Of one layer at a time. */
    Node *keys, *values;   /* [keys][key_heads * head_width] */
    Node **masks;          /* by block: [count][key_count]; the tower has none */
    Node *inputs;          /* of the convolution: [origins * WINDOW + tokens][channels] */
    Node *history[WINDOW]; /* [tokens]: the rows of `inputs` that come before each token's, the oldest first */
    Node *states;          /* [slots][delta_state_floats()] */
    Node *recalled;        /* [tokens][value_heads * delta_side()] */
    Node *live;            /* [tokens][1]: 0 for padding, else 1 */
    WaveInputs *waves;
} Frame;

/* A saved prefix, as far as some rows use it. */
typedef struct {
    const Prefix *prefix;
    size_t length;
    size_t first_key;
} Origin;

typedef struct {
    size_t parent; /* SIZE_MAX for a root */
    size_t origin, depth;
    size_t end; /* in the plan's tokens, of all that hangs from it */
    size_t slot;
} Branch;

/* Where a plan's parts lie in its frame. */
typedef struct {
    Shape shape;
    const Plan *plan;
    Origin *origins;
    Branch *branches;         /* by run */
    size_t *runs_by_slot;     /* from the first slot after the origins' */
    uint32_t *from, *to;      /* by key: in depth-first order, the tokens that see a key are one stretch */
    int32_t *history[WINDOW]; /* of a recurrent model */
} Arrangement;

/* Adds nodes to a graph. */
typedef struct {
    const Device *device;
    const Frame *frame;
    const Backbone *backbone;
    struct ggml_context *context;
    struct ggml_cgraph *graph;
} Builder;

typedef struct {
    Node *queries; /* [tokens][heads][head_width] */
    Node *gates;   /* [tokens][heads * head_width], or NULL */
} Queries;

/* ggml's DeltaNet has square states, of only some sizes. Zeros fill the rest. */
static inline size_t delta_side(const DeltaShape *shape)
{
    size_t side = 32;
    while (side < shape->key_width || side < shape->value_width)
        side *= 2;
    return side;
}

static inline size_t delta_state_floats(const DeltaShape *shape)
{
    return shape->value_heads * delta_side(shape) * delta_side(shape);
}

static inline enum ggml_type key_type(const Device *device)
{
    return device->is_exact ? GGML_TYPE_F32 : GGML_TYPE_F16;
}

/* A size as ggml takes it. */
static inline int64_t extent(size_t size)
{
    return (int64_t)size;
}

/* backend.c */
Backend *device_open(ggml_backend_dev_t handle, const DeviceFacts *facts, const Backbone *backbone, bool is_exact,
                     Pool *pool, Error *error);

/* store.c. `purpose` completes "too little memory to ...". */
bool store_open(Store *store, size_t tensors, size_t extra_bytes, Error *error);
bool store_place(Store *store, const Device *device, const char *purpose, Error *error);
void store_close(Store *store);
bool device_lacks_memory(const Device *device, size_t bytes, const char *purpose, Error *error);

/* weights.c: also sets the interface's precision. */
bool weights_send(Device *device, Error *error);

/* encode.c. A matrix goes to the device in the first of its types that the device can multiply; the last is F16. */
enum { TYPE_CHOICES = 2 };
void matrix_types(const Tensor *matrix, enum ggml_type types[TYPE_CHOICES]);
bool matrix_send(const Tensor *matrix, Node *node, Pool *pool, Error *error);

/* arrange.c. It all lives in `arena`. */
bool plan_arrange(Arrangement *arrangement, const Device *device, const Plan *plan, Arena *arena, Error *error);
bool picture_arrange(Shape *shape, const Device *device, size_t patches, Arena *arena, Error *error);

/* inputs.c: all but the residual stream. */
bool inputs_send(const Frame *frame, const Arrangement *arrangement, Error *error);

/* frame.c. A frame is taken with all of its inputs zero. */
Frame *frame_take(Device *device, const Shape *shape, Error *error);
bool frame_run(const Device *device, Frame *frame, size_t graph, Error *error);
void frame_give_back(Device *device, Frame *frame);
void frames_drop(Device *device);

/* graph.c */
size_t graph_node_limit(const Shape *shape);
void graph_build(const Builder *builder, size_t first_layer, size_t end_layer);
void node_store(const Builder *builder, Node *values, Node *destination);
Node *node_rows(const Builder *builder, Node *rows, size_t first, size_t count);
Node *node_accumulated(Node *product);
Node *node_multiply(const Builder *builder, Node *left, size_t outputs, Node *right);
Node *node_project(const Builder *builder, Matrix matrix, Node *input);
Node *node_norm(const Builder *builder, Node *input, DeviceNorm norm);

/* attention.c: the first stores every token's key and value; the second gives a block's [count][heads * head_width]. */
Queries attention_prepare(const Builder *builder, const DeviceLayer *layer, Node *normed);
Node *attention_attend(const Builder *builder, Queries queries, size_t index);

/* delta.c: gives [tokens][value_heads * value_width]. */
Node *delta_mix(const Builder *builder, const DeviceLayer *layer, Node *normed);

/* prefix.c: between a layer's tensors in the frame and its part of the plan's saved prefixes. */
size_t device_prefix_bytes(const Backend *backend, Precision precision, size_t length);
void prefixes_send(const Device *device, const Frame *frame, const Arrangement *arrangement, size_t layer);
void prefixes_fetch(const Device *device, const Frame *frame, const Arrangement *arrangement, size_t layer);

/* tower.c */
bool tower_run(Device *device, const TowerPicture *picture, Error *error);

/* pass.c */
Pass *device_pass_begin(Backend *backend, const Plan *plan, Precision precision, float *hidden, Error *error);
double device_pass_step(Pass *pass);
void device_pass_end(Pass *pass);

#endif
