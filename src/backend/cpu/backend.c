/* Sets the CPU backend up: groups a backbone's matrices into projections, and sizes the scratch that passes share. */
#include "backend/cpu/backend.h"

#include <stdio.h>
#include <stdlib.h>

#include "backend/cpu/attention.h"
#include "backend/cpu/lora_merge.h"
#include "backend/cpu/pack.h"
#include "backend/cpu/pass.h"
#include "backend/cpu/rope.h"

static void layer_init(CpuLayer *layer, const LayerWeights *weights)
{
    const AttentionWeights *attention = &weights->attention;
    const DeltaWeights *delta = &weights->delta;
    Projection *projections = layer->projections;
    layer->weights = weights;
    if (weights->mixer == MIXER_ATTENTION) {
        projection_init(&projections[LINEAR_MIXER_IN], weights->mixer_norm, EPILOGUE_STORE,
                        (const Tensor *[MAX_PARTS]){attention->key, attention->value, attention->query});
    } else {
        projection_init(&projections[LINEAR_MIXER_IN], weights->mixer_norm, EPILOGUE_STORE,
                        (const Tensor *[MAX_PARTS]){delta->qkv, delta->gate});
        projection_init(&layer->rates, weights->mixer_norm, EPILOGUE_STORE,
                        (const Tensor *[MAX_PARTS]){delta->decay, delta->beta});
    }
    projection_init(&projections[LINEAR_MIXER_OUT], (Norm){0}, EPILOGUE_ADD,
                    (const Tensor *[MAX_PARTS]){weights->mixer_output});
    if (weights->activation == ACTIVATION_SWIGLU)
        projection_init(&projections[LINEAR_MLP_IN], weights->mlp_norm, EPILOGUE_SWIGLU,
                        (const Tensor *[MAX_PARTS]){weights->gate, weights->up});
    else
        projection_init(&projections[LINEAR_MLP_IN], weights->mlp_norm, EPILOGUE_GELU,
                        (const Tensor *[MAX_PARTS]){weights->up});
    projection_init(&projections[LINEAR_MLP_OUT], (Norm){0}, EPILOGUE_ADD, (const Tensor *[MAX_PARTS]){weights->down});
}

static Matrix block_rows_add(Layout *layout, size_t width)
{
    return (Matrix){layout_array(layout, float, row_stride(width) * BLOCK_TOKENS), row_stride(width)};
}

static QuantizedRows quantized_rows_add(Layout *layout, size_t width)
{
    QuantizedRows rows;
    rows.scales = layout_array(layout, float, BLOCK_TOKENS);
    rows.coefficients = layout_array(layout, float, (size_t)BLOCK_TOKENS *RANK);
    rows.bias_starts = layout_array(layout, uint32_t, BLOCK_TOKENS);
    rows.multipliers = layout_array(layout, int16_t, width / SHORT_TERMS * BLOCK_TOKENS);
    rows.levels = layout_array(layout, int8_t, width * BLOCK_TOKENS);
    return rows;
}

static void ends_lay_out(Cpu *cpu, Layout *layout)
{
    const VisionWeights *weights = &cpu->backbone->ends;
    VisionProjections *ends = &cpu->ends;
    projection_init(&ends->patches, (Norm){0}, EPILOGUE_ADD, (const Tensor *[MAX_PARTS]){weights->patches});
    projection_init(&ends->merger[0], (Norm){0}, EPILOGUE_STORE, (const Tensor *[MAX_PARTS]){weights->merger_in});
    projection_init(&ends->merger[1], (Norm){0}, EPILOGUE_STORE, (const Tensor *[MAX_PARTS]){weights->merger_out});
    cpu->widest = size_max(cpu->widest, size_max(PATCH_VALUES, ends->merger[0].width));
    ends->pixels = block_rows_add(layout, PATCH_VALUES);
    ends->joined = block_rows_add(layout, ends->merger[0].inputs);
    ends->widened = block_rows_add(layout, ends->merger[1].inputs);
    ends->merged = block_rows_add(layout, weights->merger_out->shape[0]);
}

static void workspace_lay_out(const Cpu *cpu, ThreadWorkspace *workspace, Layout *layout)
{
    const DeltaShape *delta = &cpu->backbone->delta;
    workspace->row = layout_array(layout, float, cpu->widest);
    workspace->work = layout_array(layout, float, row_stride(cpu->widest) * DEFLATE_ROWS);
    workspace->panel = layout_array(layout, float, cpu->widest *PANEL);
    workspace->levels = layout_array(layout, uint8_t, cpu->widest * PANEL);
    workspace->sums = layout_array(layout, int32_t, (size_t)BLOCK_TOKENS * PANEL);
    workspace->biases = layout_array(layout, float, (size_t)(ROLE_COUNT + BLOCK_TOKENS) * PANEL);
    workspace->queries = layout_array(layout, float, cpu->head_dim *MAX_QUERIES);
    workspace->outputs = layout_array(layout, float, cpu->head_dim *MAX_QUERIES);
    workspace->attend = layout_array(layout, float, attend_scratch_floats(cpu->head_dim));
    workspace->key = layout_array(layout, float, cpu->head_dim);
    workspace->value = layout_array(layout, float, cpu->head_dim);
    workspace->delta_queries = layout_array(layout, float, delta->key_width *DELTA_TOKENS);
    workspace->delta_keys = layout_array(layout, float, delta->key_width *DELTA_TOKENS);
    workspace->delta_values = layout_array(layout, float, (size_t)STATE_STEP *DELTA_TOKENS);
}

/* No two projections of different widths read the same rows, so their padding stays zero. */
static size_t scratch_lay_out(Cpu *cpu)
{
    const Backbone *backbone = cpu->backbone;
    size_t most_panels = 0;
    size_t most_merged = 0;
    for (size_t i = 0; i < backbone->layer_count; i++) {
        const CpuLayer *layer = &cpu->layers[i];
        most_panels = size_max(most_panels, layer->projections[LINEAR_MIXER_IN].panels);
        for (size_t j = 0; j <= LINEAR_ROLES; j++) {
            const Projection *projection = j < LINEAR_ROLES ? &layer->projections[j] : &layer->rates;
            cpu->widest = size_max(cpu->widest, size_max(projection->width, projection_rank(projection)));
            most_merged = size_max(most_merged, merge_floats(projection));
        }
    }
    Layout layout = {cpu->scratch.data, 0};
    if (backbone->reads_patches)
        ends_lay_out(cpu, &layout);
    cpu->normed = block_rows_add(&layout, backbone->hidden);
    cpu->projected = block_rows_add(&layout, most_panels * PANEL);
    cpu->rates = block_rows_add(&layout, 2 * round_up(backbone->delta.value_heads, PANEL));
    cpu->attended = block_rows_add(&layout, backbone->query_heads * backbone->head_dim);
    cpu->recalled = block_rows_add(&layout, backbone->delta.value_heads * backbone->delta.value_width);
    cpu->gated = block_rows_add(&layout, backbone->intermediate);
    cpu->inputs = quantized_rows_add(&layout, cpu->widest);
    cpu->remainders_before = layout_array(&layout, uint32_t, BLOCK_TOKENS + 1);
    for (size_t i = 0; i < pool_threads(cpu->pool); i++)
        workspace_lay_out(cpu, &cpu->workspaces[i], &layout);
    cpu->remainders = quantized_rows_add(&layout, cpu->widest);
    /* Last, since only grouped weights touch them: room for the smallest groups and the most outliers. */
    cpu->group_scales = block_rows_add(&layout, cpu->widest / 8 + cpu->widest / 64);
    cpu->float_inputs = block_rows_add(&layout, cpu->widest / 8 + cpu->widest / 64);
    cpu->merging = layout_array(&layout, float, most_merged);
    return layout.size;
}

static bool cpu_init(Cpu *cpu, const char *isa, Error *error)
{
    const Backbone *backbone = cpu->backbone;
    cpu->layers = arena_array(&cpu->arena, CpuLayer, backbone->layer_count);
    cpu->workspaces = arena_array(&cpu->arena, ThreadWorkspace, pool_threads(cpu->pool));
    if (!cpu->layers || !cpu->workspaces)
        return fail_memory(error);
    if (!kernels_choose(&cpu->kernels, isa, error) || !rope_init(cpu, error))
        return false;
    cpu->interface.isa = cpu->kernels.name;
    cpu->head_dim = round_up(backbone->head_dim, HEAD_STEP);
    for (size_t i = 0; i < backbone->layer_count; i++) {
        layer_init(&cpu->layers[i], &backbone->layers[i]);
        if (!attention_norms_balance(cpu, &cpu->layers[i]))
            return fail_memory(error);
        cpu->interface.is_recurrent |= backbone->layers[i].mixer == MIXER_DELTA;
    }
    size_t *causal = &cpu->interface.causal_layers;
    while (*causal + 1 < backbone->layer_count && backbone->layers[*causal].mixer == MIXER_DELTA)
        ++*causal;
    if (!region_allocate(&cpu->scratch, scratch_lay_out(cpu), "run this model", error))
        return false;
    scratch_lay_out(cpu);
    return true;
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
    if (cpu->vision)
        cpu_close(&cpu->vision->interface);
    region_free(&cpu->scratch);
    buffer_free(&cpu->cos_sin);
    arena_free(&cpu->arena);
    free(cpu);
}

static Backend *cpu_open(const BackendOptions *options, const Backbone *backbone, Error *error)
{
    Cpu *cpu = calloc(1, sizeof *cpu);
    if (!cpu) {
        (void)fail_memory(error);
        return NULL;
    }
    cpu->interface = (Backend){.device = "cpu",
                               .precision = PRECISION_F32,
                               .is_repeatable = true,
                               .batch_tokens = BLOCK_TOKENS,
                               .packer = &cpu_packer,
                               .pass_begin = cpu_pass_begin,
                               .pass_step = cpu_pass_step,
                               .pass_end = cpu_pass_end,
                               .reserve_prefixes = cpu_reserve_prefixes,
                               .prefix_bytes = cpu_prefix_bytes,
                               .prefix_allocate = cpu_prefix_allocate,
                               .prefix_free = cpu_prefix_free,
                               .close = cpu_close};
    cpu->backbone = backbone;
    cpu->pool = options->pool;
    if (cpu_init(cpu, options->isa, error) &&
        (!backbone->vision || (cpu->vision = (Cpu *)cpu_open(options, backbone->vision, error))))
        return &cpu->interface;
    cpu_close(&cpu->interface);
    return NULL;
}

const char *cpu_isa_choose(const char *isa, Error *error)
{
    Kernels kernels;
    return kernels_choose(&kernels, isa, error) ? kernels.name : NULL;
}

static size_t cpu_list(DeviceFacts devices[MAX_DEVICES])
{
    Error ignored;
    uint64_t total_bytes = system_memory_bytes();
    uint64_t free_bytes = system_free_bytes();
    *devices = (DeviceFacts){"cpu", "", free_bytes < total_bytes ? free_bytes : total_bytes, total_bytes};
    (void)snprintf(devices->description, sizeof devices->description, "Decisor's own kernels: %s, cores: %zu",
                   cpu_isa_choose(NULL, &ignored), system_core_count());
    return 1;
}

static bool cpu_find(const char *device, Error *error)
{
    (void)device;
    (void)error;
    return true;
}

const Driver cpu_driver = {DRIVER_BUILD, cpu_list, cpu_find, cpu_open};
