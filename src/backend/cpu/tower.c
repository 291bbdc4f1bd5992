/* The vision tower, a picture at a time. Its layers are those of any pass, over one row of patches that all see each
 * other; this file is what comes before and after them. */
#include <stdlib.h>

#include "backend/cpu/cpu.h"
#include "backend/patches.h"

typedef enum { STAGE_EMBED, STAGE_LAYERS, STAGE_MERGE } Stage;

typedef struct TowerPass {
    const TowerPicture *pictures;
    size_t picture_count;
    size_t index; /* of the current picture */
    Stage stage;
    size_t first, count; /* the block of patches being embedded or merged */
    Pass *pass;
    Plan plan;
    Run run;
    Token tokens[];
} TowerPass;

static void row_set(TowerPass *tower, size_t patches)
{
    for (size_t t = 0; t < patches; t++)
        tower->tokens[t] = t + 1 < patches ? TOKEN_OPEN : 0;
    tower->run = (Run){.count = patches, .is_root = true, .resume_slot = NO_SLOT, .keep_slot = NO_SLOT};
    tower->plan = (Plan){
        .tokens = tower->tokens, .token_count = patches, .runs = &tower->run, .run_count = 1, .longest_row = patches};
}

TowerPass *tower_pass_begin(Cpu *cpu, const Plan *plan, Mode mode, Error *error)
{
    size_t most = 0;
    for (size_t i = 0; i < plan->picture_count; i++)
        most = size_max(most, patches_in(&plan->pictures[i]));
    TowerPass *tower = calloc(1, sizeof *tower + most * sizeof(Token));
    if (!tower) {
        (void)fail_memory(error);
        return NULL;
    }
    tower->pictures = plan->pictures;
    tower->picture_count = plan->picture_count;
    row_set(tower, most);
    tower->pass = pass_create(cpu, &tower->plan, mode, true, error);
    if (tower->pass)
        return tower;
    free(tower);
    return NULL;
}

void tower_pass_end(TowerPass *tower)
{
    if (tower)
        cpu_pass_end(tower->pass);
    free(tower);
}

static void patch_task(void *context, size_t item, size_t thread)
{
    (void)thread;
    const TowerPass *tower = context;
    const Pass *pass = tower->pass;
    const Backbone *backbone = pass->cpu->backbone;
    size_t patch = tower->first + item;
    float *residual = row_at(pass->residual, patch);
    PatchPlace place =
        patch_read(backbone, &tower->pictures[tower->index], patch, row_at(pass->cpu->ends.pixels, item), residual);
    memset(residual + backbone->hidden, 0, (pass->residual.stride - backbone->hidden) * sizeof *residual);
    rope_fill(pass->cpu, pass->turns + patch * backbone->rotated_width, (uint32_t[3]){0, place.row, place.column});
}

static void patches_embed(TowerPass *tower)
{
    Pass *pass = tower->pass;
    TowerParts *ends = &pass->cpu->ends;
    Batch batch = {tower->tokens, tower->count, {row_at(pass->residual, tower->first), pass->residual.stride}};
    pool_run(pass->cpu->pool, tower->count, patch_task, tower);
    project(pass, &ends->patches, batch, ends->pixels, batch.residual);
}

static void join_task(void *context, size_t item, size_t thread)
{
    (void)thread;
    const TowerPass *tower = context;
    const Cpu *cpu = tower->pass->cpu;
    size_t hidden = cpu->backbone->hidden;
    for (size_t i = 0; i < MERGED_PATCHES; i++)
        norm_apply(cpu, row_at(cpu->ends.joined, item) + i * hidden,
                   row_at(tower->pass->residual, tower->first + item * MERGED_PATCHES + i),
                   cpu->backbone->ends.merger_norm, hidden);
}

/* The merger's GELU is the exact one, unlike the layers'. */
static void gelu_task(void *context, size_t item, size_t thread)
{
    (void)thread;
    const Cpu *cpu = context;
    float *values = row_at(cpu->ends.widened, item);
    for (size_t i = 0; i < MERGED_PATCHES * cpu->backbone->hidden; i++)
        values[i] *= 0.5F * (1 + erff(values[i] * 0.70710678F));
}

static void patches_merge(TowerPass *tower)
{
    Pass *pass = tower->pass;
    Cpu *cpu = pass->cpu;
    TowerParts *ends = &cpu->ends;
    Batch batch = {.tokens = tower->tokens, .count = tower->count / MERGED_PATCHES};
    pool_run(cpu->pool, batch.count, join_task, tower);
    project(pass, &ends->merger[0], batch, ends->joined, ends->widened);
    pool_run(cpu->pool, batch.count, gelu_task, cpu);
    project(pass, &ends->merger[1], batch, ends->widened, ends->merged);
    size_t width = cpu->backbone->ends.merger_out->shape[0];
    float *rows = tower->pictures[tower->index].rows + tower->first / MERGED_PATCHES * width;
    for (size_t t = 0; t < batch.count; t++)
        memcpy(rows + t * width, row_at(ends->merged, t), width * sizeof *rows);
}

/* Takes the next block of patches through `work`. Returns true after the last. */
static bool patches_step(TowerPass *tower, void (*work)(TowerPass *))
{
    tower->count = size_min(BLOCK_TOKENS, tower->plan.token_count - tower->first);
    work(tower);
    tower->first = (tower->first + tower->count) % tower->plan.token_count;
    return tower->first == 0;
}

double tower_pass_step(TowerPass *tower)
{
    Pass *pass = tower->pass;
    if (tower->stage == STAGE_EMBED) {
        row_set(tower, patches_in(&tower->pictures[tower->index]));
        tower->stage = patches_step(tower, patches_embed) ? STAGE_LAYERS : STAGE_EMBED;
    } else if (tower->stage == STAGE_LAYERS) {
        tower->stage = layers_step(pass) ? STAGE_MERGE : STAGE_LAYERS;
    } else if (patches_step(tower, patches_merge)) {
        tower->stage = STAGE_EMBED;
        tower->index++;
        pass->at = (Cursor){0};
    }
    double layers = (double)pass->at.layer / (double)(pass->cpu->backbone->layer_count + 1);
    return ((double)tower->index + layers) / (double)tower->picture_count;
}
