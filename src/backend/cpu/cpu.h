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

/* A head's part of one row lies far from that of the next, where the CPU does not look ahead by itself. */
enum { ROWS_AHEAD = 4 };

static inline void floats_prefetch(const float *values, size_t count)
{
    for (size_t i = 0; i < count; i += 16)
        __builtin_prefetch(values + i, 0, 2);
}

/* The extra cache line keeps the rows of a power-of-two width from falling into one cache set. */
static inline size_t row_stride(size_t width)
{
    return round_up(width, CHUNK) + 16;
}

/* How a projection is packed. */
typedef struct {
    size_t bits;
    size_t group; /* of inputs that share a scale and an offset; 0 where the weights are rotated instead */
} Form;

/* The input channels that stay in FP32. */
typedef struct {
    uint32_t count;
    uint32_t channels[];
} Outliers;

typedef struct {
    int8_t *weights; /* [panels][projection_panel_bytes()] */
    float *scales;   /* without groups: [panels][PANEL] */
    float *biases;   /* [panels][ROLE_COUNT][PANEL]: the exact product with each role's centre */
    float *centres;  /* [ROLE_COUNT][width] */
    float *balance;  /* [width] */
    int32_t *sums;   /* without groups: [panels][PANEL] */
    Outliers *outliers;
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
    Norm norm; /* that comes first, if it has weights */
    const Tensor *parts[MAX_PARTS];
    size_t starts[MAX_PARTS]; /* each part's first output */
    Edge edge;
    size_t inputs;
    size_t width; /* `inputs`, padded */
    size_t panels;
    size_t block; /* of the Hadamard transform */
    Form form;
    Packed packed;
    Statistics statistics;  /* while packing */
    Rows merged[MAX_PARTS]; /* of parts with an adapter, after projection_load() */
} Projection;

static inline size_t projection_groups(const Projection *projection)
{
    return projection->form.group ? divide_up(projection->width, projection->form.group) : 0;
}

static inline size_t projection_panel_bytes(const Projection *projection)
{
    return PANEL * (projection->width * projection->form.bits / 8 + 2 * projection_groups(projection) * sizeof(float));
}

/* A panel with groups is one stretch of memory, so that it is prefetched as one. */
typedef struct {
    float *scales, *offsets; /* [groups][PANEL] */
    uint8_t *levels;
} GroupedPanel;

static inline GroupedPanel grouped_panel(const Projection *projection, size_t panel)
{
    float *scales = (void *)(projection->packed.weights + panel * projection_panel_bytes(projection));
    size_t count = projection_groups(projection) * PANEL;
    return (GroupedPanel){scales, scales + count, (uint8_t *)(scales + 2 * count)};
}

/* An FP32 channel costs as much as four integer ones, so this many add a sixteenth. */
static inline size_t projection_outlier_room(const Projection *projection)
{
    return projection->form.group ? projection->width / 64 : 0;
}

/* The row of weights behind an output. */
typedef struct {
    const Tensor *matrix; /* NULL for padding */
    size_t part, row;
} Source;

enum { PART_KEY, PART_VALUE, PART_QUERY }; /* of attention's SITE_MIXER_IN */

typedef struct {
    const LayerWeights *weights;
    Projection projections[SITE_COUNT];
    Projection rates; /* DeltaNet's decay and strength: tiny, and their errors compound, so never packed */
} Layer;

typedef struct {
    Projection patches; /* pixels' detail is small beside their level, so this is never packed */
    Projection merger[2];
    Rows pixels, joined, widened, merged;
} TowerParts;

/* One thread's scratch. */
typedef struct {
    float *row;      /* [widest] */
    float *work;     /* [widest] */
    float *panel;    /* [widest][PANEL] */
    uint8_t *levels; /* [widest][PANEL] */
    int32_t *sums;   /* [BLOCK_TOKENS][PANEL] */
    float *queries;  /* [MAX_QUERIES][head_width] */
    float *outputs;  /* [MAX_QUERIES][head_width] */
    float *attend;
    float *key, *value;                               /* [head_width] */
    float *delta_queries, *delta_keys, *delta_values; /* [DELTA_TOKENS][their width] */
} Workspace;

/* Runs one stack of layers. The vision tower is a second one, inside the language model's. */
typedef struct Cpu {
    Backend interface;
    const Backbone *backbone;
    Kernels kernels;
    Pool *pool;
    Arena arena;
    Error *failure; /* the language model's interface's */
    Layer *layers;
    size_t widest;     /* of the projections' padded inputs, and their adapters' ranks */
    size_t head_width; /* padded */

    /* Scratch for one block: [BLOCK_TOKENS][...] */
    Region scratch;
    Rows normed, projected, rates, attended, recalled, gated;
    int8_t *quantized;
    float *scales;
    uint32_t *bias_starts;
    Rows group_scales, float_inputs; /* of one stride */
    Workspace *workspaces;

    /* Room for one projection with its adapters merged. */
    float *merging;
    const Projection *merged_projection;

    /* RoPE: a row of turns is [rotated_width / 2] cosines, then as many sines. */
    float *frequencies;
    uint8_t *axes; /* which of a token's three positions each pair follows */
    Buffer turns;  /* by position, for rows without media; grows when a pass begins */

    struct Cpu *tower; /* or NULL */
    TowerParts ends;   /* of a tower */
} Cpu;

typedef struct {
    const AttentionKernels *attention;
    bool is_integer;
    bool gathers;   /* Statistics */
    bool is_frugal; /* gives each matrix's memory back after use */
    const Tap *tap; /* or NULL */
} Mode;

/* A stretch of open tokens that is longer than a block takes two sweeps of an attention layer. */
typedef enum { SWEEP_WHOLE, SWEEP_KEYS, SWEEP_QUERIES } Sweep;

/* How far a pass has come. */
typedef struct {
    size_t layer, token, run, read;
    Sweep sweep;
    size_t stretch_first, stretch_end;
} Cursor;

struct Pass {
    Cpu *cpu;
    Mode mode;
    const Plan *whole_plan;
    float *hidden;           /* NULL when nothing is read; the last layer is then not pruned */
    struct TowerPass *tower; /* until its pictures are done */

    /* In the causal layers, these are the early plan's, if there is one. */
    const Plan *plan;
    Rows residual; /* [token_count] */

    Region memory;
    Rows whole_residual;
    float *turns;        /* by token, when they have places; else NULL */
    char *own_pages;     /* this layer's keys and values for the current row */
    char **pages;        /* that row, page by page: ours, or a saved prefix's */
    float *delta_states; /* [1 + slot_count][value_heads][delta_head_floats()]: the current row's, then the slots */
    Cursor at;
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
    Sweep sweep;
    size_t first; /* in the plan */
    Batch all;
    uint32_t visible[BLOCK_TOKENS]; /* how many positions each token attends to */
    Piece pieces[BLOCK_TOKENS];
    size_t piece_count;

    /* The tokens whose output of this layer matters: all of them, but in the last layer only those that are read. */
    Batch kept;
    uint16_t kept_rows[BLOCK_TOKENS];
    Token kept_tokens[BLOCK_TOKENS];
} Block;

/* projection.c */
void projection_init(Projection *projection, Norm norm, Edge edge, const Tensor *const parts[MAX_PARTS]);
Source projection_source(const Projection *projection, size_t output);
void source_widen(const Projection *projection, Source source, size_t column, size_t count, float *values);
void projection_widen_panel(const Projection *projection, size_t panel, float *weights);
const float *projection_biases(const Projection *projection, size_t panel, float biases[PANEL]);
void projection_release(const Projection *projection);
void project(const Pass *pass, Projection *projection, Batch batch, Rows input, Rows output);
void project_panels(const Pass *pass, Projection *projection, Batch batch, Rows input, Rows output, size_t first_panel,
                    size_t end_panel);

void rms_norm(const Cpu *cpu, float *output, const float *input, const float *weights, size_t width);
void norm_apply(const Cpu *cpu, float *output, const float *input, Norm norm, size_t width);

/* block.c: takes the next block of the current layer, and moves the cursor past it. */
void block_take(Pass *pass, Block *block, bool is_pruned);

/* Moves the kept tokens' rows to the front. */
void block_compact(const Block *block, Rows rows);

/* rope.c */
bool rope_init(Cpu *cpu, Error *error);
void rope_fill(const Cpu *cpu, float *turns, const uint32_t axes[3]);
bool rope_extend(Cpu *cpu, size_t positions, Error *error);

/* attention.c and delta.c: add the mixer's output to the kept tokens' residual rows, which they compact. */
void attention_forward(Pass *pass, Layer *layer, const Block *block);
void delta_forward(Pass *pass, Layer *layer, const Block *block);
size_t attention_page_bytes(const Cpu *cpu, const AttentionKernels *attention);
size_t delta_head_floats(const DeltaShape *shape);

/* tower.c: the pictures of a plan. A step returns the share that is done, as a pass's does. */
struct TowerPass *tower_pass_begin(Cpu *cpu, const Plan *plan, Mode mode, Error *error);
double tower_pass_step(struct TowerPass *tower);
void tower_pass_end(struct TowerPass *tower);

/* pass.c: a pass without its embeddings, and one step of its layers, which returns true after the last. */
Pass *pass_create(Cpu *cpu, const Plan *plan, Mode mode, bool has_places, Error *error);
bool layers_step(Pass *pass);
Pass *pass_begin_in_mode(Cpu *cpu, const Plan *plan, Mode mode, float *hidden, Error *error);
Pass *cpu_pass_begin(Backend *backend, const Plan *plan, Precision precision, float *hidden, Error *error);
Pass *cpu_pass_begin_tapped(Backend *backend, const Plan *plan, const Tap *tap, Error *error);
double cpu_pass_step(Pass *pass);
void cpu_pass_end(Pass *pass);
size_t cpu_state_bytes(const Backend *backend, Precision precision, size_t length);
char *prefix_of_layer(const Pass *pass, const Prefix *prefix);

/* merge.c: projection_load() must come before a projection's weights are read. It may set the backend's failure. */
size_t projection_rank(const Projection *projection);
size_t merge_floats(const Projection *projection);
bool projection_load(Cpu *cpu, Projection *projection);

/* pack_groups.c. outliers_choose() uses the statistics up. */
Form form_choose(const Projection *projection, Precision precision);
void outliers_choose(Projection *projection);
void groups_pack(const Cpu *cpu, const Projection *projection, size_t output, const Workspace *workspace);

/* pack_nibbles.c: packs the rotated weights in the workspace's `work`, and returns their scale. */
extern const int8_t nibble_levels[NIBBLE_LEVELS];
float nibbles_pack(const Projection *projection, size_t output, const Workspace *workspace, int32_t *sum);

/* pack.c */
Precision cpu_choose_packing(Backend *backend, Precision wanted);
size_t cpu_packed_bytes(Backend *backend);
bool cpu_pack(Backend *backend, const Plan *samples, const Plan *lead, char *packed, Progress progress, Error *error);
void cpu_use_packed(Backend *backend, const char *packed);

#endif
