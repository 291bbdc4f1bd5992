/* An architecture is plain data: what its layers are made of, and what its tensors are called. */
#ifndef DECISOR_ARCH_ARCHITECTURE_H
#define DECISOR_ARCH_ARCHITECTURE_H

#include "arch/backbone.h"
#include "base/json.h"

/* Within a layer, and without ".weight" or ".bias". */
typedef struct {
    const char *mixer_norm, *mlp_norm;
    const char *query, *key, *value; /* or else: */
    const char *qkv;                 /* all three in one matrix, which must have a bias and not be quantized */
    const char *query_norm, *key_norm, *attention_output;
    const char *gate, *up, *down;
} TensorNames;

typedef struct Architecture {
    const char *model_type;      /* in config.json */
    const char *text_model_type; /* of its language model when that is saved alone, or NULL */
    const TensorNames *names;

    NormKind norm;
    float norm_offset; /* a norm's factor is its stored weight plus this */
    Activation activation;
    bool has_qk_norm, has_attention_gate;
    bool has_qkv_biases, has_other_biases;
    bool has_default_heads;   /* config.json may leave out num_key_value_heads and head_dim */
    double rotary_share;      /* of a head, unless config.json says otherwise; 0 where it is always the whole */
    const char *rope_scaling; /* the one rope_type besides "default" that configure() reads, or NULL */
    bool has_delta_layers;

    /* Optional. It reads the fields that are this architecture's own, after those that all have. */
    bool (*configure)(Backbone *backbone, const Json *config, Arena *arena, Error *error);

    /* Optional. It makes `backbone->vision` from a config.json that has a vision_config. */
    bool (*configure_vision)(Backbone *backbone, const Json *config, Arena *arena, Error *error);
} Architecture;

/* Those of Llama, which most decoders share. */
extern const TensorNames decoder_names;

extern const Architecture llama_architecture, qwen2_architecture, qwen3_architecture, qwen3_5_architecture;

const Architecture *architecture_find(const Json *model_type, Error *error);

#endif
