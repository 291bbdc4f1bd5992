/* A model's weights on the device. The embeddings stay behind, since a pass needs only a few of their rows. */
#ifndef DECISOR_BACKEND_GGML_WEIGHTS_H
#define DECISOR_BACKEND_GGML_WEIGHTS_H

#include "backend/ggml/tensors.h"

enum { MAX_LINEAR_PARTS = 3 };

/* One projection: some rows of a matrix. */
typedef struct {
    Node *matrix;
    Node *bias;  /* of the whole matrix, or NULL */
    float scale; /* of the product */
    size_t first, outputs;
} LinearPart;

/* Projections of one input. Where their types allow, they are one matrix, and so one product. */
typedef struct {
    size_t count;
    LinearPart parts[MAX_LINEAR_PARTS];
} DeviceLinear;

typedef struct {
    NormKind kind;
    Node *weights, *biases;
} DeviceNorm;

typedef struct {
    MixerKind mixer;
    Activation activation;
    DeviceNorm mixer_norm, mlp_norm;
    DeviceLinear mixer_in; /* attention's queries, keys and values; or DeltaNet's convolved channels and its gate */
    DeviceNorm query_norm, key_norm;
    DeviceLinear rates; /* DeltaNet's decay and beta */
    Node *taps;         /* [conv_channels()][CONVOLUTION_TAPS] */
    Node *decay_rate, *decay_bias;
    DeviceNorm delta_norm;
    DeviceLinear mixer_out;
    DeviceLinear mlp_in; /* the gate, if any, and up */
    DeviceLinear mlp_out;
} DeviceLayer;

/* The language model or its vision tower. */
typedef struct {
    const Backbone *backbone;
    Node *rope_factors; /* or NULL */
    DeviceLayer *layers;
    DeviceNorm final_norm; /* in the tower, the merger's */
    DeviceLinear patches, merger_in, merger_out;
} DeviceStack;

typedef struct {
    TensorGroup tensors;
    Arena arena;
    DeviceStack text, vision;
    bool is_exact;       /* all are F32 */
    Precision precision; /* of most products */
    bool has_integers;
} DeviceWeights;

/* CUDA's convolution takes only whole multiples. Zeros fill the rest. */
static inline size_t conv_channels(const DeltaShape *shape)
{
    return round_up(shape->channels, 128);
}

/* `weights` starts zeroed but for `is_exact`. Free them even after a failure. */
bool weights_upload(DeviceWeights *weights, const Backbone *backbone, const Queue *queue, Pool *pool, Error *error);
void weights_free(DeviceWeights *weights, const Queue *queue);

/* Each row of `input` by each row of `matrix`, in the matrix's own type, and summed in F32. */
Node *node_matmul(struct ggml_context *context, Node *matrix, Node *input);

#endif
