/* The vision tower, a picture at a time. Its layers are those of any pass, over one row of patches that all see each
 * other; this file is what comes before and after them. Patches are in the order in which they merge: square by square.
 */
#include <stdlib.h>

#include "backend/cpu/cpu.h"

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

static size_t patches_in(const TowerPicture *picture)
{
    return picture->width / PATCH_SIDE * (picture->height / PATCH_SIDE);
}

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

static void pixels_read(float *values, const TowerPicture *picture, size_t row, size_t column)
{
    for (size_t channel = 0; channel < 3; channel++) {
        for (size_t frame = 0; frame < 2; frame++) {
            for (size_t y = 0; y < PATCH_SIDE; y++) {
                const uint8_t *line =
                    picture->frames[frame] + ((row * PATCH_SIDE + y) * picture->width + column * PATCH_SIDE) * 3;
                for (size_t x = 0; x < PATCH_SIDE; x++)
                    *values++ = ((float)line[3 * x + channel] - 127.5F) / 127.5F;
            }
        }
    }
}

/* The two entries of the learned grid between which a patch lies along one axis, and its share of the second. */
typedef struct {
    size_t low, high;
    float share;
} Between;

static Between grid_locate(size_t index, size_t count, size_t side)
{
    double place = (double)(index * (side - 1)) / (double)(count - 1);
    return (Between){(size_t)place, size_min((size_t)place + 1, side - 1), (float)(place - floor(place))};
}

static void position_write(float *output, const Backbone *tower, Between y, Between x)
{
    size_t hidden = tower->hidden;
    const float *top = tower->ends.positions + y.low * tower->ends.position_side * hidden;
    const float *bottom = tower->ends.positions + y.high * tower->ends.position_side * hidden;
    for (size_t i = 0; i < hidden; i++) {
        float above = top[x.low * hidden + i] * (1 - x.share) + top[x.high * hidden + i] * x.share;
        float below = bottom[x.low * hidden + i] * (1 - x.share) + bottom[x.high * hidden + i] * x.share;
        output[i] = above * (1 - y.share) + below * y.share;
    }
}

static void patch_task(void *context, size_t item, size_t thread)
{
    (void)thread;
    const TowerPass *tower = context;
    const Pass *pass = tower->pass;
    const Backbone *backbone = pass->cpu->backbone;
    const TowerPicture *picture = &tower->pictures[tower->index];
    size_t patch = tower->first + item;
    size_t columns = picture->width / PATCH_SIDE;
    size_t row = patch / (2 * columns) * 2 + patch / 2 % 2;
    size_t column = patch % (2 * columns) / MERGED_PATCHES * 2 + patch % 2;
    size_t side = backbone->ends.position_side;
    float *residual = row_at(pass->residual, patch);
    pixels_read(row_at(pass->cpu->ends.pixels, item), picture, row, column);
    memset(residual + backbone->hidden, 0, (pass->residual.stride - backbone->hidden) * sizeof *residual);
    position_write(residual, backbone, grid_locate(row, picture->height / PATCH_SIDE, side),
                   grid_locate(column, columns, side));
    rope_fill(pass->cpu, pass->turns + patch * backbone->rotated_width,
              (uint32_t[3]){0, (uint32_t)row, (uint32_t)column});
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
