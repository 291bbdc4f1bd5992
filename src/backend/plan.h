/* A plan is all the work of one forward pass: its tokens as a prefix tree, its depth, and what is read. */
#ifndef DECISOR_BACKEND_PLAN_H
#define DECISOR_BACKEND_PLAN_H

#include "base/arena.h"

/* What a token is to its row. Tokens of one role look alike from row to row, so q8 centres each role on its own mean.
 */
typedef enum { ROLE_PLAIN, ROLE_OPTION_END, ROLE_ROW_END, ROLE_ROW_START, ROLE_MEDIA, ROLE_COUNT } TokenRole;

/* An id, a role, and TOKEN_OPEN. A media token has a hash of its picture and place in all other bits. Rows share a
 * token only where all of that agrees. A row's first token also has the cache salt, in its upper half. */
typedef uint64_t Token;

/* An open token attends to later ones, up to the first that is not open. That expresses every mask; and a row can only
 * be shared or saved up to a token that is not open. */
#define TOKEN_OPEN (UINT64_C(1) << 27)
#define TOKEN_HASH_BITS (~(UINT64_C(0xF) << 24))

static inline Token token_with_role(Token token, TokenRole role)
{
    return token | (Token)role << 24;
}

static inline uint32_t token_id(Token token)
{
    return token & 0xFFFFFF;
}

static inline TokenRole token_role(Token token)
{
    return (TokenRole)(token >> 24 & 7);
}

static inline bool role_is_read(TokenRole role)
{
    return role == ROLE_OPTION_END || role == ROLE_ROW_END;
}

static inline bool token_is_read(Token token)
{
    return role_is_read(token_role(token));
}

/* The place of a token in a row with media. Elsewhere, its position in the row says it all. */
typedef struct {
    uint32_t axes[3];       /* RoPE's positions: time, height and width */
    const float *embedding; /* a media token's row of its picture */
} TokenPosition;

/* What the vision tower takes at a time. */
typedef struct {
    size_t width, height;     /* multiples of 32 */
    const uint8_t *frames[2]; /* [height][width][RGB] */
    float *rows;              /* the result: [width * height / 1024][hidden] */
} VisionInput;

/* All that later tokens need of a row's first `length` tokens, at one precision. `state` is its backend's own. */
typedef struct {
    size_t length;
    void *state;
} Prefix;

enum { NO_SLOT = -1 };

/* Consecutive tokens of a plan that are consecutive in a row too. */
typedef struct {
    size_t first;    /* in the plan's tokens */
    size_t count;    /* at least 1 */
    size_t position; /* of its first token, in the row */

    /* A root starts from the first `position` tokens of `prefix`, or from nothing. Any other run hangs from the
     * latest run that ended at its position: the one just before it, unless `resume_slot` says otherwise. */
    bool is_root;
    const Prefix *prefix;
    int resume_slot;
    int keep_slot; /* where to keep the recurrent state after this run, for runs that branch off here later */
    Prefix *save;  /* to be filled with the row up to this run's end, or NULL */
} Run;

/* What a pass gives for each token that is read, after its last layer. */
typedef enum { OUTPUT_FINAL_NORM, OUTPUT_RESIDUAL } PlanOutput;

enum { MAX_TAPS = 4 };

/* Copies of the residual stream, of every token, on its way through the layers. A plan with taps has no `early`. If it
 * taps the last layer that it runs, it reads no token. */
typedef struct {
    size_t count;
    size_t depths[MAX_TAPS]; /* rising: each is taken after this many layers */
    float *rows;             /* the result: [count][token_count][hidden] */
} Taps;

/* A prefix tree, flattened depth first. So a backend only ever needs the keys and values of one row: a branch
 * overwrites the positions from its start on, and finds its ancestors' below. */
typedef struct Plan {
    const Token *tokens;
    size_t token_count;
    const Run *runs;
    size_t run_count;
    size_t slot_count;
    size_t longest_row;
    size_t read_count; /* 0 only with taps */

    /* How many layers to run; 0 for all. A plan that stops early can start from a saved prefix, but must save none. */
    size_t depth, vision_depth;
    PlanOutput output;
    Taps taps;

    const TokenPosition *places; /* one per token; NULL when no row has media */
    const VisionInput *pictures; /* that the pass computes first */
    size_t picture_count;

    /* Optional: the same rows, sharing open tokens too, for the backend's `causal_layers`.
     * `sources` gives each of this plan's tokens' index in that one. */
    const struct Plan *early;
    const uint32_t *sources;
} Plan;

static inline size_t depth_within(size_t depth, size_t layer_count)
{
    return depth > 0 ? size_min(depth, layer_count) : layer_count;
}

#endif
