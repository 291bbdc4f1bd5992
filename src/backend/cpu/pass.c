/* The forward pass: one step is one block of tokens through one layer. */
#include <stdlib.h>

#include "backend/cpu/cpu.h"

static const AttentionKernels *attention_for(const Cpu *cpu, Precision precision)
{
    return precision == PRECISION_F32 ? &cpu->kernels.exact_attention : &cpu->kernels.fast_attention;
}

/* A prefix is its layers' states, one after another. */
static size_t prefix_bytes_below(const Cpu *cpu, const AttentionKernels *attention, size_t length, size_t layer)
{
    const Backbone *backbone = cpu->backbone;
    size_t pages = divide_up(length, PAGE_KEYS) * attention_page_bytes(cpu, attention);
    size_t heads = backbone->delta.value_heads * delta_head_floats(&backbone->delta) * sizeof(float);
    size_t bytes = 0;
    for (size_t i = 0; i < layer; i++)
        bytes += backbone->layers[i].mixer == MIXER_ATTENTION ? pages : heads;
    return bytes;
}

size_t cpu_prefix_bytes(const Backend *backend, Precision precision, size_t length)
{
    const Cpu *cpu = (const Cpu *)backend;
    return prefix_bytes_below(cpu, attention_for(cpu, precision), length, cpu->backbone->layer_count);
}

char *prefix_of_layer(const Pass *pass, const Prefix *prefix)
{
    return prefix->state + prefix_bytes_below(pass->cpu, pass->attention, prefix->length, pass->layer);
}

static size_t pass_lay_out(Pass *pass)
{
    const Backbone *backbone = pass->cpu->backbone;
    const Plan *plan = pass->plan;
    size_t pages = divide_up(plan->longest_row, PAGE_KEYS);
    size_t stride = row_stride(backbone->hidden);
    Layout layout = {pass->memory.data, 0};
    pass->pages = layout_array(&layout, char *, pages);
    pass->residual = (Rows){layout_array(&layout, float, plan->token_count *stride), stride};
    pass->delta_states = layout_add(&layout, (1 + plan->slot_count) * backbone->delta.value_heads,
                                    delta_head_floats(&backbone->delta) * sizeof(float));
    pass->own_pages = layout_add(&layout, pages, attention_page_bytes(pass->cpu, pass->attention));
    return layout.size;
}

static bool pass_prepare(Pass *pass, Error *error)
{
    const Backbone *backbone = pass->cpu->backbone;
    const Plan *plan = pass->plan;
    if (!attention_extend_turns(pass->cpu, plan->longest_row, error) ||
        !region_allocate(&pass->memory, pass_lay_out(pass), "answer this request", error))
        return false;
    pass_lay_out(pass);
    for (size_t t = 0; t < plan->token_count; t++)
        if (!tensor_read(backbone->embeddings, token_id(plan->tokens[t]) * backbone->hidden, backbone->hidden,
                         row_at(pass->residual, t), error))
            return false;
    return true;
}

Pass *cpu_pass_begin(Backend *backend, const Plan *plan, Precision precision, float *hidden, Error *error)
{
    Pass *pass = calloc(1, sizeof *pass);
    if (!pass) {
        (void)fail_memory(error);
        return NULL;
    }
    pass->cpu = (Cpu *)backend;
    pass->plan = plan;
    pass->attention = attention_for(pass->cpu, precision);
    pass->is_integer = precision != PRECISION_F32;
    pass->hidden = hidden;
    /* Blocks are of one size, since a short last one would read all of a layer's weights for little work. */
    size_t blocks = divide_up(plan->token_count, BLOCK_TOKENS);
    pass->block_tokens = round_up(divide_up(plan->token_count, blocks), 2 * (size_t)TILE_TOKENS);
    if (pass_prepare(pass, error))
        return pass;
    cpu_pass_end(pass);
    return NULL;
}

void cpu_pass_end(Pass *pass)
{
    if (pass)
        region_free(&pass->memory);
    free(pass);
}

static void block_take(Pass *pass, Block *block, bool is_pruned)
{
    const Plan *plan = pass->plan;
    size_t first = pass->next_token;
    size_t end = size_min(first + pass->block_tokens, plan->token_count);
    Rows residual = {row_at(pass->residual, first), pass->residual.stride};
    block->all = (Batch){plan->tokens + first, end - first, residual};
    block->kept = (Batch){block->kept_tokens, 0, residual};
    for (size_t t = 0; t < block->all.count; t++) {
        if (is_pruned && token_role(block->all.tokens[t]) == ROLE_PLAIN)
            continue;
        block->kept_rows[block->kept.count] = (uint16_t)t;
        block->kept_tokens[block->kept.count++] = block->all.tokens[t];
    }
    for (block->piece_count = 0; pass->next_token < end;) {
        const Run *run = &plan->runs[pass->next_run];
        size_t done = pass->next_token - run->first;
        size_t count = size_min(run->count - done, end - pass->next_token);
        bool ends_run = done + count == run->count;
        block->pieces[block->piece_count++] =
            (Piece){run, pass->next_token - first, count, run->position + done, done == 0, ends_run};
        pass->next_token += count;
        pass->next_run += ends_run;
    }
}

void block_compact(const Block *block, Rows rows)
{
    for (size_t i = 0; i < block->kept.count; i++)
        if (block->kept_rows[i] != i)
            memcpy(row_at(rows, i), row_at(rows, block->kept_rows[i]), rows.stride * sizeof(float));
}

static void mlp_forward(const Pass *pass, Layer *layer, Batch batch)
{
    project(pass, &layer->projections[PROJECTION_GATE_UP], batch, batch.residual, pass->cpu->gated);
    project(pass, &layer->projections[PROJECTION_DOWN], batch, pass->cpu->gated, batch.residual);
}

static void hidden_write(Pass *pass, Batch batch)
{
    const Backbone *backbone = pass->cpu->backbone;
    for (size_t t = 0; t < batch.count; t++)
        if (token_role(batch.tokens[t]) != ROLE_PLAIN)
            rms_norm(pass->cpu, pass->hidden + pass->next_read++ * backbone->hidden, row_at(batch.residual, t),
                     backbone->final_norm, backbone->hidden);
}

double cpu_pass_step(Pass *pass)
{
    size_t layer_count = pass->cpu->backbone->layer_count;
    size_t token_count = pass->plan->token_count;
    Layer *layer = &pass->cpu->layers[pass->layer];
    bool is_last = pass->layer + 1 == layer_count;
    Block block;
    block_take(pass, &block, is_last && !pass->is_tapped);

    if (layer->weights->mixer == MIXER_ATTENTION)
        attention_forward(pass, layer, &block);
    else
        delta_forward(pass, layer, &block);
    mlp_forward(pass, layer, block.kept);
    if (is_last && pass->hidden)
        hidden_write(pass, block.kept);

    if (pass->next_token == token_count) {
        pass->layer++;
        pass->next_token = 0;
        pass->next_run = 0;
    }
    return (double)(pass->layer * token_count + pass->next_token) / (double)(layer_count * token_count);
}
