/* Sorted rows are the leaves of the prefix tree in order, so the tree is never built: a range of rows shares what its
 * first and last share, and splits where the next token differs. */
#include "engine/plan.h"

#include <stdlib.h>

typedef struct {
    PlanRow **rows;
    size_t count;
} Range;

typedef struct {
    Plan *plan;
    Token *tokens;
    Run *runs;
} Builder;

static size_t common_length(const TokenRow *left, const TokenRow *right)
{
    size_t length = left->shared == right->shared ? size_min(left->shared_count, right->shared_count) : 0;
    while (length < left->length && length < right->length && row_token(left, length) == row_token(right, length))
        length++;
    return length;
}

static bool same_origin(const PlanRow *left, const PlanRow *right)
{
    return left->prefix == right->prefix && left->start == right->start;
}

static int row_order(const void *first, const void *second)
{
    const PlanRow *left = *(PlanRow *const *)first;
    const PlanRow *right = *(PlanRow *const *)second;
    if (left->start != right->start)
        return left->start < right->start ? -1 : 1;
    if (left->prefix != right->prefix)
        return (uintptr_t)left->prefix < (uintptr_t)right->prefix ? -1 : 1;
    size_t at = common_length(&left->tokens, &right->tokens);
    if (at == left->tokens.length || at == right->tokens.length)
        return (at < left->tokens.length) - (at < right->tokens.length);
    return row_token(&left->tokens, at) < row_token(&right->tokens, at) ? -1 : 1;
}

/* The first prefix to save in positions `position` + 1 to `end`. */
static Prefix *save_find(Range range, size_t position, size_t end)
{
    Prefix *first = NULL;
    for (size_t i = 0; i < range.count; i++) {
        for (size_t j = 0; j < ROW_SAVES; j++) {
            Prefix *save = range.rows[i]->saves[j];
            if (save && save->length > position && save->length <= (first ? first->length : end))
                first = save;
        }
    }
    return first;
}

/* Adds the tokens that the range shares, from `link`'s position up to `end`. */
static void trunk_add(Builder *builder, Range range, Run link, size_t end)
{
    Plan *plan = builder->plan;
    for (Run run = link; run.position < end;) {
        run.save = save_find(range, run.position, end);
        run.first = plan->token_count;
        run.count = (run.save ? run.save->length : end) - run.position;
        run.keep_slot = NO_SLOT;
        for (size_t i = 0; i < run.count; i++) {
            Token token = row_token(&range.rows[0]->tokens, run.position + i);
            builder->tokens[plan->token_count++] = token;
            if (token_role(token) == ROLE_PLAIN)
                continue;
            for (size_t j = 0; j < range.count; j++)
                range.rows[j]->reads[range.rows[j]->read_count++] = (uint32_t)plan->read_count;
            plan->read_count++;
        }
        builder->runs[plan->run_count++] = run;
        run = (Run){.position = run.position + run.count, .resume_slot = NO_SLOT};
    }
}

static Range branch_at(Range range, size_t first, size_t position)
{
    Range branch = {range.rows + first, 1};
    Token token = row_token(&branch.rows[0]->tokens, position);
    while (first + branch.count < range.count && row_token(&branch.rows[branch.count]->tokens, position) == token)
        branch.count++;
    return branch;
}

/* The largest branch goes last, when its parent's slot is free again. So the slots in use, and the depth of this
 * recursion, are at most log2 of the number of rows. */
static void tree_add(Builder *builder, Range range, Run link, int slot)
{
    Plan *plan = builder->plan;
    for (;;) {
        size_t end = common_length(&range.rows[0]->tokens, &range.rows[range.count - 1]->tokens);
        trunk_add(builder, range, link, end);
        while (range.count > 0 && range.rows[0]->tokens.length == end)
            range = (Range){range.rows + 1, range.count - 1};
        if (range.count == 0)
            return;

        Range largest = {0};
        for (size_t first = 0; first < range.count;) {
            Range branch = branch_at(range, first, end);
            largest = branch.count > largest.count ? branch : largest;
            first += branch.count;
        }
        link = (Run){.position = end, .resume_slot = NO_SLOT};
        if (largest.count < range.count) {
            builder->runs[plan->run_count - 1].keep_slot = slot;
            plan->slot_count = size_max(plan->slot_count, (size_t)slot + 1);
        }
        for (size_t first = 0; first < range.count;) {
            Range branch = branch_at(range, first, end);
            first += branch.count;
            if (branch.rows == largest.rows)
                continue;
            tree_add(builder, branch, link, slot + 1);
            link.resume_slot = slot;
        }
        range = largest;
    }
}

/* The tokens that a row shares with the one before it, if that is more than its prefix holds; else 0. */
static size_t shared_with_previous(PlanRow *const *sorted, size_t index, bool share)
{
    if (!share || index == 0 || !same_origin(sorted[index - 1], sorted[index]))
        return 0;
    size_t common = common_length(&sorted[index - 1]->tokens, &sorted[index]->tokens);
    return common > sorted[index]->start ? common : 0;
}

bool plan_build(Plan *plan, PlanRow *rows, size_t row_count, bool share, Arena *arena, Error *error)
{
    *plan = (Plan){0};
    PlanRow **sorted = arena_array(arena, PlanRow *, row_count);
    if (!sorted)
        return fail_memory(error);
    for (size_t i = 0; i < row_count; i++) {
        sorted[i] = &rows[i];
        rows[i].read_count = 0;
        plan->longest_row = size_max(plan->longest_row, rows[i].tokens.length);
    }
    qsort(sorted, row_count, sizeof(PlanRow *), row_order);
    size_t token_count = 0;
    for (size_t i = 0; i < row_count; i++)
        token_count += sorted[i]->tokens.length - size_max(sorted[i]->start, shared_with_previous(sorted, i, share));

    Builder builder = {plan, arena_array(arena, Token, token_count),
                       arena_array(arena, Run, (2 + ROW_SAVES) * row_count)};
    if (!builder.tokens || !builder.runs)
        return fail_memory(error);
    plan->tokens = builder.tokens;
    plan->runs = builder.runs;
    for (size_t first = 0; first < row_count;) {
        Range tree = {sorted + first, 1};
        while (first + tree.count < row_count && shared_with_previous(sorted, first + tree.count, share) > 0)
            tree.count++;
        const PlanRow *row = sorted[first];
        tree_add(&builder, tree,
                 (Run){.position = row->start, .is_root = true, .prefix = row->prefix, .resume_slot = NO_SLOT}, 0);
        first += tree.count;
    }
    return true;
}
