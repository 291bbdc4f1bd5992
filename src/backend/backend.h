/* What runs a backbone: a plan of tokens goes in, and the final hidden state of the tokens that are read comes out.
 * A backend knows nothing of questions. Its functions are called by one thread at a time. */
#ifndef DECISOR_BACKEND_BACKEND_H
#define DECISOR_BACKEND_BACKEND_H

#include <stdatomic.h>

#include "base/pool.h"
#include "package/backbone.h"

/* The last three are only ever a device's own choice. */
typedef enum { PRECISION_F32, PRECISION_Q8, PRECISION_Q4, PRECISION_BF16, PRECISION_F16, PRECISION_TF32 } Precision;
enum { PRECISION_COUNT = PRECISION_TF32 + 1 };

/* What a token is to its row. Tokens of one role look alike from row to row, so q8 centres each role on its own mean.
 */
typedef enum { ROLE_PLAIN, ROLE_OPTION_END, ROLE_ROW_END, ROLE_ROW_START, ROLE_MEDIA, ROLE_COUNT } Role;

/* An id, a role, and TOKEN_OPEN. A media token has a hash of its picture and place in all other bits. Rows share a
 * token only where all of that agrees. */
typedef uint64_t Token;

/* An open token attends to later ones, up to the first that is not open. That expresses every mask; and a row can only
 * be shared or saved up to a token that is not open. */
#define TOKEN_OPEN (UINT64_C(1) << 27)
#define TOKEN_HASH_BITS (~(UINT64_C(0xF) << 24))

static inline Token token_with_role(Token token, Role role)
{
    return token | (Token)role << 24;
}

static inline uint32_t token_id(Token token)
{
    return token & 0xFFFFFF;
}

static inline Role token_role(Token token)
{
    return (Role)(token >> 24 & 7);
}

static inline bool token_is_read(Token token)
{
    return token_role(token) == ROLE_OPTION_END || token_role(token) == ROLE_ROW_END;
}

/* Where a token of a row with media stands. */
typedef struct {
    uint32_t axes[3];       /* RoPE's positions: time, height and width */
    const float *embedding; /* a media token's row of its picture */
} Place;

/* What the vision tower takes at a time. */
typedef struct {
    size_t width, height;     /* multiples of 32 */
    const uint8_t *frames[2]; /* [height][width][RGB] */
    float *rows;              /* the result: [width * height / 1024][hidden] */
} TowerPicture;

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

/* A prefix tree, flattened depth first. So a backend only ever needs the keys and values of one row: a branch
 * overwrites the positions from its start on, and finds its ancestors' below. */
typedef struct Plan {
    const Token *tokens;
    size_t token_count;
    const Run *runs;
    size_t run_count;
    size_t slot_count;
    size_t longest_row;
    size_t read_count;

    const Place *places;          /* one per token; NULL when no row has media */
    const TowerPicture *pictures; /* that the pass computes first */
    size_t picture_count;

    /* Optional: the same rows, sharing open tokens too, for the backend's `causal_layers`.
     * `sources` gives each of this plan's tokens' index in that one. */
    const struct Plan *early;
    const uint32_t *sources;
} Plan;

/* A layer's projections, grouped by the input that they share. */
typedef enum { SITE_MIXER_IN, SITE_MIXER_OUT, SITE_MLP_IN, SITE_MLP_OUT, SITE_COUNT } Site;

typedef struct {
    size_t layer;
    Site site;
    const Token *tokens;
    size_t count;
    const float *rows; /* [count][stride], after the site's norm */
    size_t stride;
} Sighting;

/* Sees each token's input to each site of the language model once, a block at a time, and a layer after all of the one
 * before it. It is called on the thread that steps the pass, so it may use the pool. */
typedef struct {
    void (*see)(void *context, const Sighting *sighting);
    void *context;
} Tap;

enum { PASS_FAILED = -1 };

typedef struct Backend Backend;
typedef struct Pass Pass;

struct Backend {
    const char *isa;    /* of a device: what its maker calls it */
    const char *device; /* as --device names it; NULL for the CPU backend */

    /* With recurrent layers, a prefix can only be continued from its end; otherwise from any of its positions. */
    bool is_recurrent;

    /* The leading layers that only look back, whatever the mask. */
    size_t causal_layers;

    /* Waiting requests are gathered into passes of about this many tokens. */
    size_t batch_tokens;

    /* A pass allocates all that it needs when it begins, and is finished when it has taken all of its steps. Steps are
     * short, and those of different passes may be interleaved. A pass can be ended at any time.
     * `hidden` is [read_count][hidden], in plan order. It and the plan must outlive the pass. */
    Pass *(*pass_begin)(Backend *backend, const Plan *plan, Precision precision, float *hidden, Error *error);
    double (*pass_step)(Pass *pass); /* returns the share that is done: exactly 1 when finished */
    void (*pass_end)(Pass *pass);

    /* Saved prefixes. The backend is first told how many bytes they may take in all, and may set that much aside.
     * prefix_bytes() is SIZE_MAX for one that could never fit. prefix_allocate() gives a prefix of known length its
     * state, and is false when there is no room now. */
    bool (*reserve_prefixes)(Backend *backend, size_t budget_bytes, Error *error);
    size_t (*prefix_bytes)(const Backend *backend, Precision precision, size_t length);
    bool (*prefix_allocate)(Backend *backend, Precision precision, Prefix *prefix);
    void (*prefix_free)(Backend *backend, Precision precision, Prefix *prefix);

    void (*close)(Backend *backend);
    bool has_published_integers;

    /* Why the latest step returned PASS_FAILED. Only a device can fail, or reading weights that are not mapped. */
    Error failure;
    atomic_bool is_lost; /* no later pass can succeed; any thread may read this */

    /* A device's alone. It has one precision, set when it opens. */
    Precision precision;
    void (*shorten)(Backend *backend, size_t layers, size_t tower_layers); /* later passes end after that many */

    /* The rest is the CPU's alone. */

    /* A pass at f32 that reads nothing, and keeps no weights resident. The tap must outlive it. */
    Pass *(*pass_begin_tapped)(Backend *backend, const Plan *plan, const Tap *tap, Error *error);

    /* Set by the caller: FP32 products give each matrix's memory back after use, so that a model need not fit twice. */
    bool is_frugal;

    /* Decides on the one integer precision that this backend will pack and run, and returns it. Where the package has
     * integers of its own, they decide. */
    Precision (*choose_packing)(Backend *backend, Precision wanted);

    /* Packed weights are one block without pointers, valid for one model, precision, `isa` and `packer_version`.
     * pack() fills zeroed memory from the statistics of `samples`. It also runs `lead`, if any, whose one run saves a
     * prefix: in FP32 arithmetic, but kept in the form that integer passes take. */
    unsigned packer_version;
    size_t (*state_bytes)(const Backend *backend, Precision precision, size_t length); /* of a prefix; no pointers */
    size_t (*packed_bytes)(Backend *backend);
    bool (*pack)(Backend *backend, const Plan *samples, const Plan *lead, char *packed, Progress progress,
                 Error *error);
    void (*use_packed)(Backend *backend, const char *packed);
};

/* `isa` is NULL for the best that the CPU has. The backbone and the pool must outlive the backend. */
Backend *cpu_backend_open(const Backbone *backbone, const char *isa, Pool *pool, Error *error);

/* The name of the instruction set that cpu_backend_open() would use. */
const char *cpu_isa_choose(const char *isa, Error *error);

#endif
