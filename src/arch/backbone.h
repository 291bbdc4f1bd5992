/* The one description of a model's layers: an architecture fills it in, and backends run what it says. */
#ifndef DECISOR_ARCH_BACKBONE_H
#define DECISOR_ARCH_BACKBONE_H

#include "format/tensor.h"

enum {
    CONVOLUTION_TAPS = 4,
    PATCH_SIDE = 16,
    PATCH_VALUES = 3 * 2 * PATCH_SIDE * PATCH_SIDE, /* [channel][frame][y][x] */
    MERGED_PATCHES = 4                              /* a square of patches that becomes one token */
};

typedef enum { MIXER_ATTENTION, MIXER_DELTA } MixerKind;
typedef enum { NORM_NONE, NORM_RMS, NORM_LAYER } NormKind;
typedef enum { ACTIVATION_SWIGLU, ACTIVATION_GELU /* the tanh form, of `up` alone */ } Activation;

/* Which keys a token sees in attention layers. The state block is the row up to the end of the state. */
typedef enum {
    MASK_CAUSAL,
    MASK_PREFIX_CAUSAL, /* the state block is causal, and the rest sees the whole row */
    MASK_PREFIX_BIDIR,  /* the state block sees all of itself, and the rest the whole row */
    MASK_NONCAUSAL      /* every token sees the whole row */
} Mask;

typedef enum {
    ROPE_SEQUENCE, /* pairs take turns to follow time, height and width, each until its section is used up */
    ROPE_GRID      /* the first half of the pairs follow a patch's row, and the second half its column */
} RopeKind;

typedef struct {
    RopeKind kind;
    size_t dims; /* the first of a head, which are rotated */
    float theta;
    size_t sections[3];   /* in pairs; time takes the rest */
    const float *factors; /* [dims / 2], that divide the frequencies; or NULL */
} Rope;

typedef struct {
    NormKind kind;
    const float *weights; /* the factors themselves: any "1 + w" is already applied */
    const float *biases;  /* of NORM_LAYER */
    const Tensor *stored; /* the weights in their file */
} Norm;

/* Matrices are [outputs][inputs], stay in their files, and carry their biases. */
typedef struct {
    const Tensor *query; /* with `gated_attention`, each head's query rows are followed by as many gate rows */
    const Tensor *key;
    const Tensor *value;
    Norm query_norm, key_norm; /* of each head */
} AttentionWeights;

typedef struct {
    const Tensor *qkv; /* queries, keys and values, in three blocks */
    const Tensor *gate;
    const Tensor *decay;
    const Tensor *beta;
    const float *taps;       /* [CONVOLUTION_TAPS][channels]; the last tap is the current token's */
    const float *decay_log;  /* [value_heads] */
    const float *decay_bias; /* [value_heads] */
    const float *norm;       /* [value_width] */
} DeltaWeights;

typedef struct {
    MixerKind mixer;
    Norm mixer_norm;
    AttentionWeights attention;
    DeltaWeights delta;
    const Tensor *mixer_output;
    Norm mlp_norm;
    Activation activation;
    const Tensor *gate; /* of ACTIVATION_SWIGLU */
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
    const Tensor *merger_in, *merger_out;
} VisionWeights;

/* A stack of layers: a language model, or its vision tower. */
typedef struct Backbone {
    const struct Architecture *architecture; /* that filled this in; backends do not read it */
    size_t hidden, intermediate, vocabulary, max_positions;
    size_t query_heads, kv_heads, head_dim;
    bool gated_attention;
    bool tied_embeddings;
    bool reads_patches; /* and no tokens: it is a vision tower */
    float norm_epsilon;
    Rope rope;
    Mask mask;
    DeltaShape delta;
    size_t layer_count;
    LayerWeights *layers; /* only `mixer` is set until the weights are bound */
    const Tensor *embeddings;
    Norm final_norm; /* in the vision tower, the merger's */
    uint64_t parameters;
    struct Backbone *vision; /* NULL for a model that reads text only */
    VisionWeights ends;      /* with `reads_patches` */
} Backbone;

#endif
