/* A pass goes layer by layer, and through each layer a block of tokens at a time. Between blocks, all of its state is
 * in the CpuPass; the backend's scratch is then free for another pass. */
#ifndef DECISOR_BACKEND_CPU_PASS_H
#define DECISOR_BACKEND_CPU_PASS_H

#include "backend/cpu/cpu.h"

typedef struct {
    const AttentionKernels *attention;
    bool is_integer;
    size_t f32_layers;
    bool gathers;               /* Statistics */
    bool releases_weights;      /* gives each matrix's memory back after use */
    const ActivationHook *hook; /* or NULL */
} PassMode;

/* A stretch of open tokens that is longer than a block takes two sweeps of an attention layer. */
typedef enum { SWEEP_WHOLE, SWEEP_KEYS, SWEEP_QUERIES } Sweep;

/* How far a pass has come. */
typedef struct {
    size_t layer, token, run, read;
    Sweep sweep;
    size_t stretch_first, stretch_end;
} PassCursor;

typedef struct {
    Pass base;
    Error *error; /* in `base`; or for a vision tower, in the language model's pass */
    size_t depth;
    Cpu *cpu;
    PassMode mode;
    const Plan *whole_plan;
    float *hidden;             /* NULL when nothing is read; the last layer is then not pruned */
    struct VisionPass *vision; /* until its pictures are done */

    /* In the causal layers, these are the early plan's, if there is one. */
    const Plan *plan;
    Matrix residual; /* [token_count] */

    Region memory;
    Matrix whole_residual;
    float *cos_sin;      /* by token, when they have places; else NULL */
    char *own_pages;     /* this layer's keys and values for the current row */
    char **pages;        /* that row, page by page: ours, or a saved prefix's */
    float *delta_states; /* [1 + slot_count][value_heads][delta_head_floats()]: the current row's, then the slots */
    PassCursor at;
} CpuPass;

/* Some tokens, with their rows of the residual stream. */
typedef struct {
    const Token *tokens;
    size_t count;
    Matrix residual;
} TokenSpan;

/* A pass without its embeddings, and one step of its layers, which returns true after the last. */
CpuPass *pass_create(Cpu *cpu, const Plan *plan, PassMode mode, bool has_places, Error *error);
bool layers_step(CpuPass *pass);
Pass *pass_begin_in_mode(Cpu *cpu, const Plan *plan, PassMode mode, float *hidden, Error *error);
char *prefix_of_layer(const CpuPass *pass, const Prefix *prefix);

Pass *cpu_pass_begin(Backend *backend, const Plan *plan, PassOptions options, float *hidden, Error *error);
Pass *cpu_pass_begin_hooked(Backend *backend, const Plan *plan, const ActivationHook *hook, Error *error);
StepStatus cpu_pass_step(Pass *base);
void cpu_pass_end(Pass *base);
size_t cpu_state_bytes(const Backend *backend, Precision precision, size_t length);

#endif
