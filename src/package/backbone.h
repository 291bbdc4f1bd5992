/* The one description of a language model that every file format is read into, and that backends run. */
#ifndef DECISOR_PACKAGE_BACKBONE_H
#define DECISOR_PACKAGE_BACKBONE_H

#include "base/json.h"
#include "package/tensor.h"

enum { CONVOLUTION_TAPS = 4 };

typedef enum { ARCHITECTURE_LLAMA, ARCHITECTURE_QWEN3, ARCHITECTURE_QWEN3_5 } Architecture;
typedef enum { MIXER_ATTENTION, MIXER_DELTA } MixerKind;

/* Matrices are [outputs][inputs] and stay in their files. Norm weights are the factors themselves: Qwen3.5's
 * "1 + w" is already applied. */
typedef struct {
    const Tensor *query; /* with `gated_attention`, each head's query rows are followed by as many gate rows */
    const Tensor *key;
    const Tensor *value;
    const float *query_norm; /* [head_width], or NULL */
    const float *key_norm;
} AttentionWeights;

typedef struct {
    const Tensor *mixed; /* queries, keys and values, in three blocks */
    const Tensor *gate;
    const Tensor *decay;
    const Tensor *strength;
    const float *taps;       /* [CONVOLUTION_TAPS][channels]; the last tap is the current token's */
    const float *decay_log;  /* [value_heads] */
    const float *decay_bias; /* [value_heads] */
    const float *norm;       /* [value_width] */
} DeltaWeights;

typedef struct {
    MixerKind mixer;
    const float *mixer_norm;
    AttentionWeights attention;
    DeltaWeights delta;
    const Tensor *mixer_output;
    const float *mlp_norm;
    const Tensor *gate;
    const Tensor *up;
    const Tensor *down;
} LayerWeights;

typedef struct {
    size_t key_heads, value_heads, key_width, value_width;
    size_t channels; /* of the convolution: all queries, keys and values */
} DeltaShape;

typedef struct {
    Architecture architecture;
    const char *architecture_name;
    size_t hidden, intermediate, vocabulary, max_positions;
    size_t query_heads, key_heads, head_width, rotated_width;
    bool gated_attention;
    bool tied_embeddings;
    float norm_epsilon;
    float rope_theta;
    DeltaShape delta;
    size_t layer_count;
    LayerWeights *layers; /* only `mixer` is set until the weights are bound */
    const Tensor *embeddings;
    const float *final_norm;
    uint64_t parameters;
} Backbone;

/* Reads a Transformers config.json, and refuses by name whatever the forward pass does not cover. */
bool backbone_configure(Backbone *backbone, const Json *config, Arena *arena, Error *error);

/* Finds every tensor, under whichever prefix the files use, and checks its shape. */
bool backbone_bind(Backbone *backbone, const TensorSet *tensors, Arena *arena, Error *error);

#endif
