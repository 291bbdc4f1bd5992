/* All that differs between two passes of one shape. It lies in one stretch of device memory, and takes one upload. */
#ifndef DECISOR_BACKEND_GGML_INPUTS_H
#define DECISOR_BACKEND_GGML_INPUTS_H

#include "backend/ggml/layout.h"

typedef struct {
    Node *starts; /* [runs]: the slot that each starts from: of the pool for roots, else of the pass */
    Node *saves;  /* [runs]: the pool's slot for each one's last state; or NULL */
} WaveInputs;

/* What a shape does not need is NULL. */
typedef struct {
    TensorGroup tensors;
    Node *span; /* of all the others */

    Node *residual;  /* [tokens][hidden] */
    Node *positions; /* [position_axes][tokens] */
    Node *key_rows;  /* [tokens]: each one's row among the keys */
    Node *pixels;    /* [tokens][PATCH_VALUES] */
    Node *reads;     /* [reads]: the tokens that are read */

    /* Token t sees key k if |times[t] - centres[k]| <= radii[k]. The masks are made of that on the device. */
    Node *times, *centres, *radii;

    Node *loaded_rows; /* [cached]: of the pool */
    Node *saved_rows;  /* [tokens]: of the pool */

    /* DeltaNet takes the tokens wave by wave, in steps. */
    Node *conv_rows;    /* [steps + CONV_WINDOW * slots]: of the convolution's inputs */
    Node *step_tokens;  /* [steps] */
    Node *token_steps;  /* [tokens] */
    Node *live;         /* [steps][value_heads]: 0 for padding, else 1 */
    Node *loaded_slots; /* [loads]: of the pool */
    Node *saved_slots;  /* [saves]: of the pool */
    Node *window_rows;  /* [saves][CONV_WINDOW]: of the convolution's inputs */
    WaveInputs *waves;
} PassInputs;

/* The convolution's inputs are a window of zeros, a window for each loaded prefix, and then the tokens'. */
static inline size_t conv_first_token(const PassShape *shape)
{
    return (1 + shape->loads) * CONV_WINDOW;
}

bool inputs_allocate(PassInputs *inputs, const PassShape *shape, bool is_vision, const Queue *queue, Arena *arena,
                     Error *error);

/* Also gives the prefixes that the plan saves their rows. */
bool inputs_upload_plan(const PassInputs *inputs, const PassLayout *layout, PrefixPool *prefixes, Queue *queue,
                        Error *error);
bool inputs_upload_picture(const PassInputs *inputs, const Backbone *vision, const VisionInput *picture, Pool *pool,
                           Queue *queue, Error *error);

#endif
