/* What the files of the CPU backend share.
 *
 * A pass goes layer by layer, and through each layer a block of tokens at a time. Between blocks, all of its state is
 * in the Pass; the backend's scratch is then free for another pass. */
#ifndef DECISOR_BACKEND_CPU_CPU_H
#define DECISOR_BACKEND_CPU_CPU_H

#include "backend/backend.h"
#include "backend/cpu/kernels/kernels.h"
#include "base/system.h"

enum { MAX_PARTS = 3, DELTA_TOKENS = 32 /* that a DeltaNet head takes at a time */ };

/* A matrix of floats whose rows are padded with zeros to a multiple of CHUNK. */
typedef struct {
    float *data;
    size_t stride;
} Rows;

static inline float *row_at(Rows rows, size_t index)
{
    return rows.data + index * rows.stride;
}

/* The extra cache line keeps the rows of a power-of-two width from falling into one cache set. */
static inline size_t row_stride(size_t width)
{
    return round_up(width, CHUNK) + 16;
}

typedef struct {
    int8_t *weights; /* [panels][PANEL * width] */
    float *scales;   /* [panels][PANEL] */
    int32_t *sums;   /* [panels][PANEL] */
    float *biases;   /* [panels][ROLE_COUNT][PANEL]: the exact product with each role's centre */
    float *centres;  /* [ROLE_COUNT][width] */
    float *balance;  /* [width] */
} Packed;

/* Sums over a projection's inputs, by role. */
typedef struct {
    double *sums;    /* [ROLE_COUNT][width] */
    double *squares; /* [width] */
    size_t counts[ROLE_COUNT];
} Statistics;

/* Matrices that share an input, multiplied as one. Each part starts a new panel, except with EDGE_SWIGLU, where every
 * panel holds 16 rows of each. */
typedef struct {
    const float *norm; /* of an RMS norm that comes first, or NULL */
    const Tensor *parts[MAX_PARTS];
    size_t starts[MAX_PARTS]; /* each part's first output */
    Edge edge;
    size_t inputs;
    size_t width; /* `inputs`, padded */
    size_t panels;
    size_t block; /* of the Hadamard transform */
    Packed packed;
    Statistics statistics; /* while packing */
} Projection;

enum { PROJECTION_MIXER_IN, PROJECTION_MIXER_OUT, PROJECTION_GATE_UP, PROJECTION_DOWN, PROJECTIONS_PACKED };
enum { PART_KEY, PART_VALUE, PART_QUERY }; /* of attention's PROJECTION_MIXER_IN */

typedef struct {
    const LayerWeights *weights;
    Projection projections[PROJECTIONS_PACKED];
    Projection rates; /* DeltaNet's decay and strength: tiny, and their errors compound, so never packed */
} Layer;

/* One thread's scratch. */
typedef struct {
    float *row;     /* [widest] */
    float *work;    /* [widest] */
    float *panel;   /* [widest][PANEL] */
    int32_t *sums;  /* [BLOCK_TOKENS][PANEL] */
    float *queries; /* [MAX_QUERIES][head_width] */
    float *outputs; /* [MAX_QUERIES][head_width] */
    float *attend;
    float *key, *value;                               /* [head_width] */
    float *delta_queries, *delta_keys, *delta_values; /* [DELTA_TOKENS][their width] */
} Workspace;

typedef struct {
    Backend interface;
    const Backbone *backbone;
    Kernels kernels;
    Pool *pool;
    Arena arena;
    Layer *layers;
    size_t widest;     /* of the projections' padded inputs */
    size_t head_width; /* padded */

    /* Scratch for one block: [BLOCK_TOKENS][...] */
    Region scratch;
    Rows normed, projected, rates, attended, recalled, gated;
    int8_t *quantized;
    float *scales;
    uint32_t *bias_starts;
    Workspace *workspaces;

    Buffer turns; /* RoPE's [positions][rotated_width] cosines and sines; grows when a pass begins */
} Cpu;

struct Pass {
    Cpu *cpu;
    const Plan *plan;
    const AttentionKernels *attention;
    bool is_integer;
    bool is_tapped; /* gathers Statistics, and so is never pruned */
    float *hidden;

    Region memory;
    Rows residual;       /* [token_count] */
    char *own_pages;     /* this layer's keys and values for the current row */
    char **pages;        /* that row, page by page: ours, or a saved prefix's */
    float *delta_states; /* [1 + slot_count][value_heads][delta_head_floats()]: the current row's, then the slots */

    size_t block_tokens;
    size_t layer, next_token, next_run, next_read;
};

/* Some tokens, with their rows of the residual stream. */
typedef struct {
    const Token *tokens;
    size_t count;
    Rows residual;
} Batch;

/* The part of a run that falls in a block. */
typedef struct {
    const Run *run;
    size_t row; /* in the block */
    size_t count;
    size_t position;
    bool starts_run, ends_run;
} Piece;

typedef struct {
    Batch all;
    Piece pieces[BLOCK_TOKENS];
    size_t piece_count;

    /* The tokens whose output of this layer matters: all of them, but in the last layer only those that are read. */
    Batch kept;
    uint16_t kept_rows[BLOCK_TOKENS];
    Token kept_tokens[BLOCK_TOKENS];
} Block;

/* projection.c */
void projection_init(Projection *projection, const float *norm, Edge edge, const Tensor *const parts[MAX_PARTS]);
bool projection_source(const Projection *projection, size_t output, const Tensor **tensor, size_t *row);
void projection_widen_panel(const Projection *projection, size_t panel, float *weights);
void project(const Pass *pass, Projection *projection, Batch batch, Rows input, Rows output);
void project_panels(const Pass *pass, Projection *projection, Batch batch, Rows input, Rows output, size_t first_panel,
                    size_t end_panel);

/* Moves the kept tokens' rows to the front. */
void block_compact(const Block *block, Rows rows);
void rms_norm(const Cpu *cpu, float *output, const float *input, const float *weights, size_t width);

/* attention.c and delta.c: add the mixer's output to the kept tokens' residual rows, which they compact. */
void attention_forward(Pass *pass, Layer *layer, const Block *block);
void delta_forward(Pass *pass, Layer *layer, const Block *block);
size_t attention_page_bytes(const Cpu *cpu, const AttentionKernels *attention);
bool attention_extend_turns(Cpu *cpu, size_t positions, Error *error);
size_t delta_head_floats(const DeltaShape *shape);

/* pass.c */
Pass *cpu_pass_begin(Backend *backend, const Plan *plan, Precision precision, float *hidden, Error *error);
double cpu_pass_step(Pass *pass);
void cpu_pass_end(Pass *pass);
size_t cpu_prefix_bytes(const Backend *backend, Precision precision, size_t length);
char *prefix_of_layer(const Pass *pass, const Prefix *prefix);

/* pack.c */
size_t cpu_packed_bytes(Backend *backend);
bool cpu_pack(Backend *backend, const Plan *samples, const Plan *lead, char *packed, Progress progress, Error *error);
void cpu_use_packed(Backend *backend, const char *packed);

#endif
