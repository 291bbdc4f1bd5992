#include "engine/round.h"

enum {
    /* Of one job in one pass, beyond its first row: it bounds a pass's memory, however many questions there are. */
    PASS_TOKENS = 4096,

    /* Saving a prefix costs about as much as computing this many tokens. */
    WORTH_SAVING = 24,

    /* A recurrent state only serves rows that go on from exactly there. A conversation that grows by a turn parts from
     * its former self a little before the end: where its closing brackets and the prompt's next words begin. */
    GROWTH_MARGIN = 16
};

static RoundRow *rows_of(const Round *round)
{
    return (void *)round->rows.data;
}

size_t round_row_count(const Round *round)
{
    return round->rows.length / sizeof(RoundRow);
}

/* The longest known start of a row: a cached prefix, or else the lead. */
static PrefixMatch origin_find(const Round *round, const TokenRow *row, bool *is_cached)
{
    const Lead *lead = &round->model->lead;
    PrefixMatch match = {0};
    if (round->prefixes)
        match = prefix_cache_find(round->prefixes, row->shared, row->shared_count);
    size_t length = round->precision == PRECISION_Q8 ? lead->prefix.length : 0;
    *is_cached = match.usable > length;
    if (*is_cached)
        return match;
    bool has_lead =
        length > 0 && length <= row->shared_count && memcmp(row->shared, lead->tokens.ids, length * sizeof(Token)) == 0;
    return (PrefixMatch){has_lead ? (Prefix *)&lead->prefix : NULL, has_lead ? length : 0, match.matched};
}

static size_t row_cost(const Round *round, const JobRow *row, const JobRow *previous)
{
    if (round->model->shares && previous && previous->tokens.shared == row->tokens.shared)
        return row->tokens.length - row->tokens.shared_count;
    bool is_cached = false;
    return row->tokens.length - origin_find(round, &row->tokens, &is_cached).usable;
}

size_t round_cost(const Round *round, const Job *job)
{
    size_t cost = 0;
    const JobRow *previous = NULL;
    for (const JobRow *row = job->rows + job->next_row; row < job->rows + job->row_count; row++) {
        if (!row->is_answered) {
            cost += row_cost(round, row, previous);
            previous = row;
        }
    }
    return cost;
}

void round_add(Round *round, Job *job)
{
    const JobRow *previous = NULL;
    for (size_t cost = 0; job->next_row < job->row_count; job->next_row++) {
        JobRow *row = &job->rows[job->next_row];
        if (row->is_answered)
            continue;
        cost += previous ? row_cost(round, row, previous) : 0;
        if (cost > PASS_TOKENS)
            break;
        buffer_append(&round->rows, &(RoundRow){job, row, NULL}, sizeof(RoundRow));
        if (round->rows.failed)
            break;
        previous = row;
    }
    if (previous) {
        job->round = round;
        round->job_count++;
    }
}

/* Saves the state; and for a recurrent model also the point where it parted from an earlier one, since rows that share
 * that much (a long policy ahead of each case, say) are likely to come again. */
static void saves_reserve(Round *round, PlanRow *row, size_t matched)
{
    const TokenRow *tokens = &row->tokens;
    size_t margin = round->model->backend->is_recurrent ? GROWTH_MARGIN : 0;
    size_t end = tokens->shared_count - size_min(margin, tokens->shared_count);
    if (end >= row->start + WORTH_SAVING)
        row->saves[0] = prefix_cache_reserve(round->prefixes, tokens->shared, end);
    if (margin > 0 && matched >= row->start + WORTH_SAVING && matched + WORTH_SAVING <= end)
        row->saves[1] = prefix_cache_reserve(round->prefixes, tokens->shared, matched);
}

/* Every prefix that is used is held before any room is made, which could evict it. */
static void origins_choose(Round *round, size_t *matched)
{
    RoundRow *rows = rows_of(round);
    PrefixMatch origin = {0};
    for (size_t i = 0; i < round_row_count(round); i++) {
        const TokenRow *tokens = &rows[i].row->tokens;
        if (i == 0 || tokens->shared != rows[i - 1].row->tokens.shared) {
            bool is_cached = false;
            origin = origin_find(round, tokens, &is_cached);
            rows[i].held = is_cached ? origin.prefix : NULL;
            if (is_cached)
                prefix_cache_hold(round->prefixes, origin.prefix);
        }
        matched[i] = origin.matched;
        round->plan_rows[i] = (PlanRow){.tokens = *tokens,
                                        .prefix = origin.prefix,
                                        .start = origin.usable,
                                        .reads = arena_array(&round->arena, uint32_t, rows[i].row->read_count)};
    }
}

bool round_plan(Round *round, Error *error)
{
    size_t count = round_row_count(round);
    size_t *matched = arena_array(&round->arena, size_t, count);
    round->plan_rows = arena_array(&round->arena, PlanRow, count);
    if (!matched || !round->plan_rows || round->rows.failed)
        return fail_memory(error);
    origins_choose(round, matched);
    for (size_t i = 0; round->prefixes && !round->saves_nothing && i < count; i++)
        if (i == 0 || round->plan_rows[i].tokens.shared != round->plan_rows[i - 1].tokens.shared)
            saves_reserve(round, &round->plan_rows[i], matched[i]);
    if (round->arena.failed)
        return fail_memory(error);
    return plan_build(&round->plan, round->plan_rows, count, round->model->shares, &round->arena, error);
}

bool round_begin(Round *round, Error *error)
{
    const Model *model = round->model;
    if (!round_plan(round, error))
        return false;
    round->hidden = arena_array(&round->arena, float, round->plan.read_count * model->package.backbone.hidden);
    round->scratch = arena_array(&round->arena, float, model->family.scratch_floats);
    if (round->arena.failed)
        return fail_memory(error);
    round->pass = model->backend->pass_begin(model->backend, &round->plan, round->precision, round->hidden, error);
    return round->pass != NULL;
}

static void row_answer(Round *round, JobRow *row, const PlanRow *planned)
{
    const float *hidden[MAX_OPTIONS + 1];
    for (size_t i = 0; i < planned->read_count; i++)
        hidden[i] = round->hidden + planned->reads[i] * round->model->package.backbone.hidden;
    family_answer(&round->model->family, row->request, row->question, hidden, round->scratch);
    row->is_answered = true;
    if (round->answers && !row->question->fault.message)
        answer_cache_add(round->answers, row);
}

bool round_step(Round *round)
{
    round->done = round->model->backend->pass_step(round->pass);
    if (round->done < 1)
        return false;
    const RoundRow *rows = rows_of(round);
    for (size_t i = 0; i < round_row_count(round); i++) {
        if (!rows[i].job)
            continue;
        row_answer(round, rows[i].row, &round->plan_rows[i]);
        if (i == 0 || rows[i].job != rows[i - 1].job)
            rows[i].job->computed_tokens += round->plan.token_count;
    }
    return true;
}

void round_drop(Round *round, Job *job)
{
    for (size_t i = 0; i < round_row_count(round); i++)
        if (rows_of(round)[i].job == job)
            rows_of(round)[i].job = NULL;
    job->round = NULL;
    round->job_count--;
}

void round_end(Round *round)
{
    if (round->pass)
        round->model->backend->pass_end(round->pass);
    for (size_t i = 0; i < round_row_count(round); i++) {
        const RoundRow *row = &rows_of(round)[i];
        if (row->job && !row->row->is_answered)
            row->job->next_row = size_min(row->job->next_row, (size_t)(row->row - row->job->rows));
        if (row->job)
            row->job->round = NULL;
        if (row->held)
            prefix_cache_release(round->prefixes, row->held, false);
        for (size_t j = 0; round->plan_rows && j < ROW_SAVES; j++)
            if (round->plan_rows[i].saves[j])
                prefix_cache_release(round->prefixes, round->plan_rows[i].saves[j], round->done == 1);
    }
    buffer_free(&round->rows);
    arena_free(&round->arena);
    *round = (Round){round->model, round->precision, round->prefixes, round->answers, .done = 0};
}
