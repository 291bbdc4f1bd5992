/* The one description of a language model that every file format is read into, and that backends run. */
#ifndef DECISOR_PACKAGE_BACKBONE_H
#define DECISOR_PACKAGE_BACKBONE_H

#include "base/json.h"
#include "package/tensor.h"

enum {
    CONVOLUTION_TAPS = 4,
    PATCH_SIDE = 16,
    PATCH_VALUES = 3 * 2 * PATCH_SIDE * PATCH_SIDE, /* [channel][frame][y][x] */
    MERGED_PATCHES = 4                              /* a square of patches that becomes one token */
};

typedef enum { ARCHITECTURE_LLAMA, ARCHITECTURE_QWEN3, ARCHITECTURE_QWEN3_5, ARCHITECTURE_TOWER } Architecture;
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

/* An RMS norm; or, with biases, a layer norm. */
typedef struct {
    const float *weights;
    const float *biases;
} Norm;

typedef struct {
    MixerKind mixer;
    Norm mixer_norm;
    AttentionWeights attention;
    DeltaWeights delta;
    const Tensor *mixer_output;
    Norm mlp_norm;
    const Tensor *gate; /* NULL in the tower, whose MLP is GELU */
    const Tensor *up;
    const Tensor *down;
} LayerWeights;

typedef struct {
    size_t key_heads, value_heads, key_width, value_width;
    size_t channels; /* of the convolution: all queries, keys and values */
} DeltaShape;

/* What comes before and after the vision tower's layers. */
typedef struct {
    const Tensor *patches;  /* [hidden][PATCH_VALUES] */
    const float *positions; /* [position_side][position_side][hidden] */
    size_t position_side;
    Norm merger_norm;
    const Tensor *merger_in, *merger_out;
} TowerEnds;

/* A stack of layers: a language model, or its vision tower. */
typedef struct Backbone {
    Architecture architecture;
    const char *architecture_name;
    size_t hidden, intermediate, vocabulary, max_positions;
    size_t query_heads, key_heads, head_width, rotated_width;
    bool gated_attention;
    bool tied_embeddings;
    float norm_epsilon;
    float rope_theta;
    size_t rope_sections[3]; /* how many pairs follow each of a token's three positions */
    DeltaShape delta;
    size_t layer_count;
    LayerWeights *layers; /* only `mixer` is set until the weights are bound */
    const Tensor *embeddings;
    const float *final_norm;
    uint64_t parameters;
    struct Backbone *tower; /* NULL for a model that reads text only */
    TowerEnds ends;         /* of a tower */
} Backbone;

/* Reads a Transformers config.json, and refuses by name whatever the forward pass does not cover. */
bool backbone_configure(Backbone *backbone, const Json *config, Arena *arena, Error *error);

/* Adds the vision tower, if the same config.json has one. */
bool backbone_configure_tower(Backbone *backbone, const Json *config, Arena *arena, Error *error);

/* What the files put before "layers." and the language model's other names. */
const char *backbone_prefix(const TensorSet *tensors);

/* Finds every tensor, under whichever prefix the files use, and checks its shape. Where the files hold no
 * part of the tower, the backbone loses it. */
bool backbone_bind(Backbone *backbone, const TensorSet *tensors, Arena *arena, Error *error);

#endif
