/* The vision tower, a picture at a time. Its layers are those of any pass, over one row of patches that all see each
 * other; this file is what comes before and after them. */
#include "backend/cpu/vision.h"

#include <stdlib.h>

#include "backend/cpu/matmul.h"
#include "backend/cpu/rope.h"
#include "backend/patches.h"

typedef enum { STAGE_EMBED, STAGE_LAYERS, STAGE_MERGE } VisionStage;

typedef struct VisionPass {
    const VisionInput *pictures;
    size_t picture_count;
    size_t index; /* of the current picture */
    VisionStage stage;
    size_t first, count; /* the block of patches being embedded or merged */
    CpuPass *pass;
    Plan plan;
    Run run;
    Token tokens[];
} VisionPass;

static void row_set(VisionPass *vision, size_t patches)
{
    for (size_t t = 0; t < patches; t++)
        vision->tokens[t] = t + 1 < patches ? TOKEN_OPEN : 0;
    vision->run = (Run){.count = patches, .is_root = true, .resume_slot = NO_SLOT, .keep_slot = NO_SLOT};
    vision->plan = (Plan){
        .tokens = vision->tokens, .token_count = patches, .runs = &vision->run, .run_count = 1, .longest_row = patches};
}

VisionPass *vision_pass_begin(CpuPass *text, Error *error)
{
    const Plan *plan = text->whole_plan;
    size_t most = 0;
    for (size_t i = 0; i < plan->picture_count; i++)
        most = size_max(most, patches_in(&plan->pictures[i]));
    VisionPass *vision = calloc(1, sizeof *vision + most * sizeof(Token));
    if (!vision) {
        (void)fail_memory(error);
        return NULL;
    }
    vision->pictures = plan->pictures;
    vision->picture_count = plan->picture_count;
    row_set(vision, most);
    vision->plan.depth = text->whole_plan->vision_depth;
    vision->pass = pass_create(text->cpu->vision, &vision->plan, text->mode, true, error);
    if (!vision->pass) {
        free(vision);
        return NULL;
    }
    vision->pass->error = text->error;
    return vision;
}

void vision_pass_end(VisionPass *vision)
{
    if (vision)
        cpu_pass_end(&vision->pass->base);
    free(vision);
}

static void patch_task(void *context, size_t item, size_t thread)
{
    (void)thread;
    const VisionPass *vision = context;
    const CpuPass *pass = vision->pass;
    const Backbone *backbone = pass->cpu->backbone;
    size_t patch = vision->first + item;
    float *residual = row_at(pass->residual, patch);
    PatchPlace place =
        patch_read(backbone, &vision->pictures[vision->index], patch, row_at(pass->cpu->ends.pixels, item), residual);
    memset(residual + backbone->hidden, 0, (pass->residual.stride - backbone->hidden) * sizeof *residual);
    rope_fill(pass->cpu, pass->cos_sin + patch * backbone->rope.dims, (uint32_t[3]){0, place.row, place.column});
}

static void patches_embed(VisionPass *vision)
{
    CpuPass *pass = vision->pass;
    VisionProjections *ends = &pass->cpu->ends;
    TokenSpan span = {vision->tokens, vision->count, {row_at(pass->residual, vision->first), pass->residual.stride}};
    pool_run(pass->cpu->pool, vision->count, patch_task, vision);
    project(pass, &ends->patches, span, ends->pixels, span.residual);
}

static void join_task(void *context, size_t item, size_t thread)
{
    (void)thread;
    const VisionPass *vision = context;
    const Cpu *cpu = vision->pass->cpu;
    size_t hidden = cpu->backbone->hidden;
    for (size_t i = 0; i < MERGED_PATCHES; i++)
        norm_apply(cpu, row_at(cpu->ends.joined, item) + i * hidden,
                   row_at(vision->pass->residual, vision->first + item * MERGED_PATCHES + i), cpu->backbone->final_norm,
                   hidden);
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

static void patches_merge(VisionPass *vision)
{
    CpuPass *pass = vision->pass;
    Cpu *cpu = pass->cpu;
    VisionProjections *ends = &cpu->ends;
    TokenSpan span = {.tokens = vision->tokens, .count = vision->count / MERGED_PATCHES};
    pool_run(cpu->pool, span.count, join_task, vision);
    project(pass, &ends->merger[0], span, ends->joined, ends->widened);
    pool_run(cpu->pool, span.count, gelu_task, cpu);
    project(pass, &ends->merger[1], span, ends->widened, ends->merged);
    size_t width = cpu->backbone->ends.merger_out->shape[0];
    float *rows = vision->pictures[vision->index].rows + vision->first / MERGED_PATCHES * width;
    for (size_t t = 0; t < span.count; t++)
        memcpy(rows + t * width, row_at(ends->merged, t), width * sizeof *rows);
}

/* Takes the next block of patches through `work`. Returns true after the last. */
static bool patches_step(VisionPass *vision, void (*work)(VisionPass *))
{
    vision->count = size_min(BLOCK_TOKENS, vision->plan.token_count - vision->first);
    work(vision);
    vision->first = (vision->first + vision->count) % vision->plan.token_count;
    return vision->first == 0;
}

double vision_pass_step(VisionPass *vision)
{
    CpuPass *pass = vision->pass;
    if (vision->stage == STAGE_EMBED) {
        row_set(vision, patches_in(&vision->pictures[vision->index]));
        vision->stage = patches_step(vision, patches_embed) ? STAGE_LAYERS : STAGE_EMBED;
    } else if (vision->stage == STAGE_LAYERS) {
        vision->stage = layers_step(pass) ? STAGE_MERGE : STAGE_LAYERS;
    } else if (patches_step(vision, patches_merge)) {
        vision->stage = STAGE_EMBED;
        vision->index++;
        pass->at = (PassCursor){0};
    }
    double layers = (double)pass->at.layer / (double)(pass->depth + 1);
    return ((double)vision->index + layers) / (double)vision->picture_count;
}
