/* Sets the CPU backend up: groups a backbone's matrices into projections, and sizes the scratch that passes share. */
#include <stdlib.h>

#include "backend/cpu/cpu.h"

/* Raise it whenever packed weights or saved prefixes would come out differently: it is part of their key. */
enum { PACKER_VERSION = 8 };

static void layer_init(Layer *layer, const LayerWeights *weights)
{
    const AttentionWeights *attention = &weights->attention;
    const DeltaWeights *delta = &weights->delta;
    Projection *projections = layer->projections;
    layer->weights = weights;
    if (weights->mixer == MIXER_ATTENTION) {
        projection_init(&projections[SITE_MIXER_IN], weights->mixer_norm, EDGE_STORE,
                        (const Tensor *[MAX_PARTS]){attention->key, attention->value, attention->query});
    } else {
        projection_init(&projections[SITE_MIXER_IN], weights->mixer_norm, EDGE_STORE,
                        (const Tensor *[MAX_PARTS]){delta->mixed, delta->gate});
        projection_init(&layer->rates, weights->mixer_norm, EDGE_STORE,
                        (const Tensor *[MAX_PARTS]){delta->decay, delta->strength});
    }
    projection_init(&projections[SITE_MIXER_OUT], (Norm){0}, EDGE_ADD,
                    (const Tensor *[MAX_PARTS]){weights->mixer_output});
    if (weights->gate)
        projection_init(&projections[SITE_MLP_IN], weights->mlp_norm, EDGE_SWIGLU,
                        (const Tensor *[MAX_PARTS]){weights->gate, weights->up});
    else
        projection_init(&projections[SITE_MLP_IN], weights->mlp_norm, EDGE_GELU,
                        (const Tensor *[MAX_PARTS]){weights->up});
    projection_init(&projections[SITE_MLP_OUT], (Norm){0}, EDGE_ADD, (const Tensor *[MAX_PARTS]){weights->down});
}

static Rows block_rows_add(Layout *layout, size_t width)
{
    return (Rows){layout_array(layout, float, row_stride(width) * BLOCK_TOKENS), row_stride(width)};
}

static void ends_lay_out(Cpu *cpu, Layout *layout)
{
    const TowerEnds *weights = &cpu->backbone->ends;
    TowerParts *ends = &cpu->ends;
    projection_init(&ends->patches, (Norm){0}, EDGE_ADD, (const Tensor *[MAX_PARTS]){weights->patches});
    projection_init(&ends->merger[0], (Norm){0}, EDGE_STORE, (const Tensor *[MAX_PARTS]){weights->merger_in});
    projection_init(&ends->merger[1], (Norm){0}, EDGE_STORE, (const Tensor *[MAX_PARTS]){weights->merger_out});
    cpu->widest = size_max(cpu->widest, size_max(PATCH_VALUES, ends->merger[0].width));
    ends->pixels = block_rows_add(layout, PATCH_VALUES);
    ends->joined = block_rows_add(layout, ends->merger[0].inputs);
    ends->widened = block_rows_add(layout, ends->merger[1].inputs);
    ends->merged = block_rows_add(layout, weights->merger_out->shape[0]);
}

static void workspace_lay_out(const Cpu *cpu, Workspace *workspace, Layout *layout)
{
    const DeltaShape *delta = &cpu->backbone->delta;
    workspace->row = layout_array(layout, float, cpu->widest);
    workspace->work = layout_array(layout, float, cpu->widest);
    workspace->panel = layout_array(layout, float, cpu->widest *PANEL);
    workspace->levels = layout_array(layout, uint8_t, cpu->widest * PANEL);
    workspace->sums = layout_array(layout, int32_t, (size_t)BLOCK_TOKENS * PANEL);
    workspace->queries = layout_array(layout, float, cpu->head_width *MAX_QUERIES);
    workspace->outputs = layout_array(layout, float, cpu->head_width *MAX_QUERIES);
    workspace->attend = layout_array(layout, float, attend_scratch_floats(cpu->head_width));
    workspace->key = layout_array(layout, float, cpu->head_width);
    workspace->value = layout_array(layout, float, cpu->head_width);
    workspace->delta_queries = layout_array(layout, float, delta->key_width *DELTA_TOKENS);
    workspace->delta_keys = layout_array(layout, float, delta->key_width *DELTA_TOKENS);
    workspace->delta_values = layout_array(layout, float, round_up(delta->value_width, STATE_STEP) * DELTA_TOKENS);
}

/* No two projections of different widths read the same rows, so their padding stays zero. */
static size_t scratch_lay_out(Cpu *cpu)
{
    const Backbone *backbone = cpu->backbone;
    size_t most_panels = 0;
    size_t most_merged = 0;
    for (size_t i = 0; i < backbone->layer_count; i++) {
        const Layer *layer = &cpu->layers[i];
        most_panels = size_max(most_panels, layer->projections[SITE_MIXER_IN].panels);
        for (size_t j = 0; j <= SITE_COUNT; j++) {
            const Projection *projection = j < SITE_COUNT ? &layer->projections[j] : &layer->rates;
            cpu->widest = size_max(cpu->widest, size_max(projection->width, projection_rank(projection)));
            most_merged = size_max(most_merged, merge_floats(projection));
        }
    }
    Layout layout = {cpu->scratch.data, 0};
    if (backbone->architecture == ARCHITECTURE_TOWER)
        ends_lay_out(cpu, &layout);
    cpu->normed = block_rows_add(&layout, backbone->hidden);
    cpu->projected = block_rows_add(&layout, most_panels * PANEL);
    cpu->rates = block_rows_add(&layout, 2 * round_up(backbone->delta.value_heads, PANEL));
    cpu->attended = block_rows_add(&layout, backbone->query_heads * backbone->head_width);
    cpu->recalled = block_rows_add(&layout, backbone->delta.value_heads * backbone->delta.value_width);
    cpu->gated = block_rows_add(&layout, backbone->intermediate);
    cpu->quantized = layout_array(&layout, int8_t, cpu->widest * BLOCK_TOKENS);
    cpu->scales = layout_array(&layout, float, BLOCK_TOKENS);
    cpu->bias_starts = layout_array(&layout, uint32_t, BLOCK_TOKENS);
    for (size_t i = 0; i < pool_threads(cpu->pool); i++)
        workspace_lay_out(cpu, &cpu->workspaces[i], &layout);
    /* Last, since only some forms touch them: room for the smallest groups and the most outliers. */
    cpu->group_scales = block_rows_add(&layout, cpu->widest / 8 + cpu->widest / 64);
    cpu->float_inputs = block_rows_add(&layout, cpu->widest / 8 + cpu->widest / 64);
    cpu->merging = layout_array(&layout, float, most_merged);
    return layout.size;
}

static bool cpu_init(Cpu *cpu, const char *isa, Error *error)
{
    const Backbone *backbone = cpu->backbone;
    cpu->layers = arena_array(&cpu->arena, Layer, backbone->layer_count);
    cpu->workspaces = arena_array(&cpu->arena, Workspace, pool_threads(cpu->pool));
    if (!cpu->layers || !cpu->workspaces)
        return fail_memory(error);
    if (!kernels_choose(&cpu->kernels, isa, error) || !rope_init(cpu, error))
        return false;
    cpu->interface.isa = cpu->kernels.name;
    cpu->head_width = round_up(backbone->head_width, HEAD_STEP);
    for (size_t i = 0; i < backbone->layer_count; i++) {
        layer_init(&cpu->layers[i], &backbone->layers[i]);
        cpu->interface.is_recurrent |= backbone->layers[i].mixer == MIXER_DELTA;
    }
    size_t *causal = &cpu->interface.causal_layers;
    while (*causal + 1 < backbone->layer_count && backbone->layers[*causal].mixer == MIXER_DELTA)
        ++*causal;
    if (!region_allocate(&cpu->scratch, scratch_lay_out(cpu), "run this model", error))
        return false;
    scratch_lay_out(cpu);
    if (!backbone->tower)
        return true;
    cpu->tower = (Cpu *)cpu_backend_open(backbone->tower, isa, cpu->pool, error);
    if (cpu->tower)
        cpu->tower->failure = cpu->failure;
    return cpu->tower != NULL;
}

static bool cpu_reserve_prefixes(Backend *backend, size_t budget_bytes, Error *error)
{
    (void)backend;
    (void)budget_bytes;
    (void)error;
    return true;
}

static size_t cpu_prefix_bytes(const Backend *backend, Precision precision, size_t length)
{
    return region_size(cpu_state_bytes(backend, precision, length));
}

static bool cpu_prefix_allocate(Backend *backend, Precision precision, Prefix *prefix)
{
    Region region = {0};
    Error ignored;
    bool ok = region_allocate(&region, cpu_state_bytes(backend, precision, prefix->length), "cache a prefix", &ignored);
    prefix->state = region.data;
    return ok;
}

static void cpu_prefix_free(Backend *backend, Precision precision, Prefix *prefix)
{
    region_free(&(Region){prefix->state, cpu_prefix_bytes(backend, precision, prefix->length)});
}

static void cpu_close(Backend *backend)
{
    Cpu *cpu = (Cpu *)backend;
    if (cpu->tower)
        cpu_close(&cpu->tower->interface);
    region_free(&cpu->scratch);
    buffer_free(&cpu->turns);
    arena_free(&cpu->arena);
    free(cpu);
}

Backend *cpu_backend_open(const Backbone *backbone, const char *isa, Pool *pool, Error *error)
{
    Cpu *cpu = calloc(1, sizeof *cpu);
    if (!cpu) {
        (void)fail_memory(error);
        return NULL;
    }
    cpu->interface = (Backend){.pass_begin = cpu_pass_begin,
                               .pass_step = cpu_pass_step,
                               .pass_end = cpu_pass_end,
                               .pass_begin_tapped = cpu_pass_begin_tapped,
                               .batch_tokens = BLOCK_TOKENS,
                               .reserve_prefixes = cpu_reserve_prefixes,
                               .prefix_bytes = cpu_prefix_bytes,
                               .prefix_allocate = cpu_prefix_allocate,
                               .prefix_free = cpu_prefix_free,
                               .state_bytes = cpu_state_bytes,
                               .packer_version = PACKER_VERSION,
                               .choose_packing = cpu_choose_packing,
                               .packed_bytes = cpu_packed_bytes,
                               .pack = cpu_pack,
                               .use_packed = cpu_use_packed,
                               .close = cpu_close};
    cpu->backbone = backbone;
    cpu->pool = pool;
    cpu->failure = &cpu->interface.failure;
    if (cpu_init(cpu, isa, error))
        return &cpu->interface;
    cpu_close(&cpu->interface);
    return NULL;
}

const char *cpu_isa_choose(const char *isa, Error *error)
{
    Kernels kernels;
    return kernels_choose(&kernels, isa, error) ? kernels.name : NULL;
}
