/* What a backend offers beyond backend.h if it makes integer weights itself, as the CPU's does. */
#ifndef DECISOR_BACKEND_PACKER_H
#define DECISOR_BACKEND_PACKER_H

#include "backend/backend.h"

/* A layer's projections, grouped by the input that they share. */
typedef enum { LINEAR_MIXER_IN, LINEAR_MIXER_OUT, LINEAR_MLP_IN, LINEAR_MLP_OUT, LINEAR_ROLES } LinearRole;

typedef struct {
    size_t layer;
    LinearRole linear;
    const Token *tokens;
    size_t count;
    const float *rows; /* [count][stride], after the projection's norm */
    size_t stride;
} Activations;

/* Sees each token's input to each projection of the language model once, a block at a time, and a layer after all of
 * the one before it. It is called on the thread that steps the pass, so it may use the pool. */
typedef struct {
    void (*observe)(void *context, const Activations *activations);
    void *context;
} ActivationHook;

typedef struct Packer {
    /* Decides on the one integer precision that this backend will pack and run, and returns it. Where the package has
     * integers of its own, they decide. */
    Precision (*choose)(Backend *backend, Precision wanted);

    /* Packed weights are one block without pointers, valid for one model, precision, `isa` and `version`. pack() fills
     * zeroed memory from the statistics of `samples`. It also runs `pinned_prefix`, if any, whose one run saves a
     * prefix: in FP32 arithmetic, but kept in the form that integer passes take. */
    unsigned version;
    size_t (*state_bytes)(const Backend *backend, Precision precision, size_t length); /* of a prefix; no pointers */
    size_t (*packed_bytes)(Backend *backend);
    bool (*pack)(Backend *backend, const Plan *samples, const Plan *pinned_prefix, char *packed, Progress progress,
                 Error *error);
    void (*use_packed)(Backend *backend, const char *packed);

    /* A pass at f32 that reads nothing, and keeps no weights resident. The hook must outlive it. */
    Pass *(*pass_begin_hooked)(Backend *backend, const Plan *plan, const ActivationHook *hook, Error *error);
} Packer;

#endif
