#include "quantizer/gram.h"

#include <stdlib.h>

enum {
    BAND_ROWS = 96,    /* of one task's product: whole panels, and whole tiles of every kernel */
    FACTOR_ROWS = 128, /* factored at a time */
    ROW_PADDING = 16,  /* keeps rows a power of two apart from competing for the same cache sets */
    LEFT_STRIDE = BLOCK_TOKENS + ROW_PADDING
};

typedef struct ChannelStrength {
    float value;
    uint32_t input;
} ChannelStrength;

/* Adds the sum of weights[t] * rows[t] rows[t]' to the triangle from `first` on. */
typedef struct {
    const Gram *gram;
    const GramWork *work;
    const float *rows, *weights;
    size_t stride, count;
    size_t first, end; /* of the columns that the rows have */
} GramUpdate;

void gram_lay_out(Gram *gram, size_t widest, Layout *layout)
{
    size_t width = round_up(widest, CHUNK);
    gram->values = layout_array(layout, float, (width + ROW_PADDING) * width);
    gram->order = layout_array(layout, uint32_t, width);
    gram->importances = layout_array(layout, float, width);
}

void gram_work_lay_out(GramWork *work, size_t widest, Layout *layout)
{
    size_t width = round_up(widest, CHUNK);
    work->left = layout_array(layout, float, LEFT_STRIDE *width);
    work->right = layout_array(layout, float, BLOCK_TOKENS *width);
    work->strengths = layout_array(layout, ChannelStrength, width);
}

void gram_begin(Gram *gram, size_t inputs)
{
    gram->inputs = inputs;
    gram->width = round_up(inputs, CHUNK);
    gram->stride = gram->width + ROW_PADDING;
    gram->token_count = 0;
    memset(gram->values, 0, gram->width * gram->stride * sizeof(float));
}

static float *right_panel(const GramUpdate *update, size_t column)
{
    return update->work->right + column * round_up(update->count, CHUNK);
}

static void operands_task(void *context, size_t item, size_t thread)
{
    (void)thread;
    const GramUpdate *update = context;
    size_t column = update->first + item * PANEL;
    size_t depth = round_up(update->count, CHUNK);
    size_t count = column < update->end ? update->count : 0;
    float *right = right_panel(update, column);
    for (size_t t = 0; t < count; t++)
        memcpy(right + t * PANEL, update->rows + t * update->stride + column, PANEL * sizeof(float));
    memset(right + count * PANEL, 0, (depth - count) * PANEL * sizeof(float));
    for (size_t i = 0; i < PANEL; i++) {
        float *left = update->work->left + (column + i) * LEFT_STRIDE;
        for (size_t t = 0; t < count; t++)
            left[t] = right[t * PANEL + i] * update->weights[t];
        memset(left + count, 0, (depth - count) * sizeof(float));
    }
}

static void band_task(void *context, size_t item, size_t thread)
{
    (void)thread;
    const GramUpdate *update = context;
    const Gram *gram = update->gram;
    size_t row = update->first + item * BAND_ROWS;
    for (size_t column = row; column < gram->width; column += PANEL)
        update->work->kernels->matmul_f32(
            &(MatmulF32){.tokens = size_min(BAND_ROWS, gram->width - row),
                         .width = round_up(update->count, CHUNK),
                         .inputs = update->work->left + row * LEFT_STRIDE,
                         .stride = LEFT_STRIDE,
                         .weights = right_panel(update, column),
                         .output = {EPILOGUE_ADD, gram_row(gram, row) + column, gram->stride}});
}

static void update_run(GramUpdate update)
{
    size_t columns = update.gram->width - update.first;
    pool_run(update.work->pool, columns / PANEL, operands_task, &update);
    pool_run(update.work->pool, divide_up(columns, BAND_ROWS), band_task, &update);
}

void gram_add(Gram *gram, const GramWork *work, const float *rows, size_t stride, const float *weights, size_t count)
{
    update_run((GramUpdate){gram, work, rows, weights, stride, count, 0, gram->inputs});
    gram->token_count += count;
}

static int strength_order(const void *left, const void *right)
{
    const ChannelStrength *first = left;
    const ChannelStrength *second = right;
    if (first->value != second->value)
        return first->value < second->value ? -1 : 1;
    return first->input < second->input ? -1 : 1;
}

static void mirror_task(void *context, size_t item, size_t thread)
{
    (void)thread;
    const Gram *gram = context;
    for (size_t column = 0; column < (item + 1) * PANEL; column++)
        for (size_t row = size_max(item * PANEL, column + 1); row < (item + 1) * PANEL; row++)
            gram_row(gram, row)[column] = gram_row(gram, column)[row];
}

/* Moves rows and columns to their places, a cycle of the permutation at a time, since a second matrix would double the
 * memory that quantizing takes. */
static void gram_permute(const Gram *gram, const GramWork *work)
{
    float *held = work->left;
    bool *is_placed = (bool *)work->right;
    pool_run(work->pool, gram->width / PANEL, mirror_task, (void *)gram);
    memset(is_placed, 0, gram->width);
    for (size_t start = 0; start < gram->width; start++) {
        if (is_placed[start])
            continue;
        memcpy(held, gram_row(gram, start), gram->width * sizeof(float));
        for (size_t place = start; !is_placed[place]; place = gram->order[place]) {
            const float *source = gram->order[place] == start ? held : gram_row(gram, gram->order[place]);
            float *row = gram_row(gram, place);
            for (size_t column = place; column < gram->width; column++)
                row[column] = source[gram->order[column]];
            is_placed[place] = true;
        }
    }
}

/* Correlations that few tokens suggest are mostly chance, so the diagonal grows by more, the fewer there are. Every
 * input also gets some weight of its own, for requests that wake what the samples left silent. */
static void gram_damp(const Gram *gram, float median)
{
    float share = 0.01F + 0.1F * (float)gram->inputs / (float)gram->token_count;
    for (size_t place = 0; place < gram->width; place++) {
        float *diagonal = gram_row(gram, place) + place;
        float added = share * *diagonal + 0.05F * median + 1e-20F;
        gram->importances[gram->order[place]] = added; /* no pivot can truly be less */
        *diagonal += added;
    }
}

typedef struct {
    const Gram *gram;
    size_t first, count;
    float pivots[FACTOR_ROWS];
} FactorBlock;

static void corner_factor(FactorBlock *block)
{
    const Gram *gram = block->gram;
    size_t end = block->first + block->count;
    for (size_t place = block->first; place < end; place++) {
        float *row = gram_row(gram, place);
        float *pivot = &gram->importances[gram->order[place]];
        block->pivots[place - block->first] = *pivot = fmaxf(row[place], *pivot);
        for (size_t later = place + 1; later < end; later++) {
            float *target = gram_row(gram, later);
            float factor = row[later] / *pivot;
            for (size_t column = later; column < end; column++)
                target[column] -= factor * row[column];
            row[later] = factor;
        }
    }
}

/* Does to one panel right of the corner what corner_factor() did within it. */
static void side_task(void *context, size_t item, size_t thread)
{
    (void)thread;
    const FactorBlock *block = context;
    size_t column = block->first + block->count + item * PANEL;
    float rows[FACTOR_ROWS][PANEL];
    for (size_t i = 0; i < block->count; i++)
        memcpy(rows[i], gram_row(block->gram, block->first + i) + column, sizeof rows[i]);
    for (size_t i = 0; i < block->count; i++) {
        float *row = gram_row(block->gram, block->first + i);
        float own[PANEL];
        memcpy(own, rows[i], sizeof own);
        for (size_t later = i + 1; later < block->count; later++)
            for (size_t j = 0; j < PANEL; j++)
                rows[later][j] -= row[block->first + later] * own[j];
        for (size_t j = 0; j < PANEL; j++)
            row[column + j] = own[j] / block->pivots[i];
    }
}

static void block_factor(const Gram *gram, const GramWork *work, size_t first)
{
    FactorBlock block = {gram, first, size_min(FACTOR_ROWS, gram->width - first), {0}};
    size_t end = first + block.count;
    corner_factor(&block);
    if (end == gram->width)
        return;
    pool_run(work->pool, (gram->width - end) / PANEL, side_task, &block);
    for (size_t i = 0; i < block.count; i++)
        block.pivots[i] = -block.pivots[i];
    update_run(
        (GramUpdate){gram, work, gram_row(gram, first), block.pivots, gram->stride, block.count, end, gram->width});
}

/* The strongest inputs are rounded first, when the most others are left to make up for them. */
bool gram_factor(Gram *gram, const GramWork *work)
{
    for (uint32_t i = 0; i < gram->width; i++) {
        work->strengths[i] = (ChannelStrength){gram_row(gram, i)[i], i};
        if (!isfinite(work->strengths[i].value))
            return false;
    }
    qsort(work->strengths, gram->width, sizeof(ChannelStrength), strength_order);
    for (size_t place = 0; place < gram->width; place++)
        gram->order[place] = work->strengths[place].input;
    gram_permute(gram, work);
    gram_damp(gram, work->strengths[gram->width - gram->inputs / 2].value);
    for (size_t first = 0; first < gram->width; first += FACTOR_ROWS)
        block_factor(gram, work, first);
    return true;
}
