/* A model on the CPU: its layers as projections, and the scratch that its passes share. */
#ifndef DECISOR_BACKEND_CPU_CPU_H
#define DECISOR_BACKEND_CPU_CPU_H

#include "backend/cpu/projection.h"
#include "backend/packer.h"
#include "base/pool.h"
#include "base/system.h"

enum { DELTA_TOKENS = 32 /* that a DeltaNet head takes at a time */ };

enum { PART_KEY, PART_VALUE, PART_QUERY }; /* of attention's LINEAR_MIXER_IN */

typedef struct {
    const LayerWeights *weights;
    Norm query_norm, key_norm; /* balanced against each other */
    Projection projections[LINEAR_ROLES];
    Projection rates; /* DeltaNet's decay and beta: tiny, and their errors compound, so never packed */
} CpuLayer;

typedef struct {
    Projection patches; /* pixels' detail is small beside their level, so this is never packed */
    Projection merger[2];
    Matrix pixels, joined, widened, merged;
} VisionProjections;

/* Up to BLOCK_TOKENS rows, as MatmulInt8 takes them. */
typedef struct {
    int8_t *levels;
    int16_t *multipliers;
    float *scales;
    float *coefficients;
    uint32_t *bias_starts;
} QuantizedRows;

/* One thread's scratch. */
typedef struct {
    float *row;      /* [widest] */
    float *work;     /* [DEFLATE_ROWS][row_stride(widest)] */
    float *panel;    /* [widest][PANEL] */
    uint8_t *levels; /* [widest][PANEL] */
    int32_t *sums;   /* [BLOCK_TOKENS][PANEL] */
    float *biases;   /* [ROLE_COUNT + BLOCK_TOKENS][PANEL] */
    float *queries;  /* [MAX_QUERIES][head_dim] */
    float *outputs;  /* [MAX_QUERIES][head_dim] */
    float *attend;
    float *key, *value;                               /* [head_dim] */
    float *delta_queries, *delta_keys, *delta_values; /* [DELTA_TOKENS][their width] */
} ThreadWorkspace;

/* Runs one stack of layers. The vision tower is a second one, inside the language model's. */
typedef struct Cpu {
    Backend interface;
    const Backbone *backbone;
    Kernels kernels;
    Pool *pool;
    Arena arena;
    CpuLayer *layers;
    size_t widest;   /* of the projections' padded inputs, and their adapters' ranks */
    size_t head_dim; /* padded */

    /* Scratch for one block: [BLOCK_TOKENS][...] */
    Region scratch;
    Matrix normed, projected, rates, attended, recalled, gated;
    QuantizedRows inputs;
    QuantizedRows remainders;          /* second bytes (rotated.c), whose coefficients stay zero */
    uint32_t *remainders_before;       /* each token, and the end */
    Matrix group_scales, float_inputs; /* of one stride */
    ThreadWorkspace *workspaces;

    /* Room for one projection with its adapters merged. */
    float *merging;
    const Projection *merged_projection;

    /* RoPE: a row of `cos_sin` is [rope.dims / 2] cosines, then as many sines. */
    float *frequencies;
    uint8_t *axes;  /* which of a token's three positions each pair follows */
    Buffer cos_sin; /* by position, for rows without media; grows when a pass begins */

    struct Cpu *vision;     /* or NULL */
    VisionProjections ends; /* of a tower */
} Cpu;

#endif
