#include "engine/round.h"

#include <math.h>

enum {
    /* Of one job in one pass, beyond its first row: it bounds a pass's memory, however many questions there are. */
    PASS_TOKENS = 4096,

    /* Rows of a non-causal model share their early layers only within a pass, so they get a larger one. */
    NONCAUSAL_PASS_TOKENS = 32768,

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

/* Saved prefixes and pictures are those of the model's own precision, so a recheck has none. */
static bool has_saved_work(const Round *round)
{
    return round->caches && round->precision == round->model->precision;
}

/* The longest known start of a row: a cached prefix, or else the lead. */
static PrefixMatch origin_find(const Round *round, const TokenRow *row, bool *is_cached)
{
    const Lead *lead = &round->model->lead;
    PrefixMatch match = {0};
    if (has_saved_work(round))
        match = prefix_cache_find(&round->caches->prefixes, row->shared, row->shared_count);
    size_t length = round->precision != PRECISION_F32 ? lead->prefix.length : 0;
    *is_cached = match.usable > length;
    if (*is_cached)
        return match;
    bool has_lead = length > 0 && length <= row->shared_count &&
                    token_with_salt(row->shared[0], 0) == lead->tokens[0] &&
                    memcmp(row->shared + 1, lead->tokens + 1, (length - 1) * sizeof(Token)) == 0;
    return (PrefixMatch){has_lead ? (Prefix *)&lead->prefix : NULL, has_lead ? length : 0, match.matched};
}

static size_t row_cost(const Round *round, const JobRow *row, const JobRow *previous)
{
    if (round->model->shares && previous && previous->tokens.shared == row->tokens.shared)
        return row->tokens.length - row->closed_count;
    bool is_cached = false;
    return row->tokens.length - origin_find(round, &row->tokens, &is_cached).usable;
}

void round_recall(const Round *round, Job *job)
{
    if (!round->caches)
        return;
    job_make_keys(job);
    for (JobRow *row = job->rows; row < job->rows + job->row_count; row++)
        row->is_answered =
            row->is_answered || memo_recall(&round->caches->answers, &row->key, row->row->question->probabilities);
}

/* A picture costs about as much in the tower as its tokens do afterwards. */
size_t round_cost(const Round *round, const Job *job)
{
    size_t cost = 0;
    for (const JobPicture *picture = job->media.pictures; picture; picture = picture->next)
        cost += picture->is_known ? 0 : picture->tokens;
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
    size_t limit = round->model->package.mask == MASK_NONCAUSAL ? NONCAUSAL_PASS_TOKENS : PASS_TOKENS;
    const JobRow *previous = NULL;
    for (size_t cost = 0; job->next_row < job->row_count; job->next_row++) {
        JobRow *row = &job->rows[job->next_row];
        if (row->is_answered)
            continue;
        cost += previous ? row_cost(round, row, previous) : 0;
        if (cost > limit || (previous && job->is_isolated))
            break;
        buffer_append(&round->rows, &(RoundRow){job, row, NULL, job->cache_salt}, sizeof(RoundRow));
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
    size_t end = tokens_closed(tokens->shared, tokens->shared_count - size_min(margin, tokens->shared_count));
    if (round->model->package.mask == MASK_PREFIX_BIDIR) /* such a state only ever serves whole */
        end = tokens_closed(tokens->shared, tokens->shared_count);
    if (end >= row->start + WORTH_SAVING)
        row->saves[0] = prefix_cache_reserve(&round->caches->prefixes, tokens->shared, end);
    if (margin > 0 && matched >= row->start + WORTH_SAVING && matched + WORTH_SAVING <= end)
        row->saves[1] = prefix_cache_reserve(&round->caches->prefixes, tokens->shared, matched);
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
                prefix_cache_hold(&round->caches->prefixes, origin.prefix);
        }
        matched[i] = origin.matched;
        round->plan_rows[i] = (PlanRow){.tokens = *tokens,
                                        .prefix = origin.prefix,
                                        .start = origin.usable,
                                        .reads = arena_array(&round->arena, uint32_t, rows[i].row->row->read_count)};
    }
}

static size_t picture_bytes(const Round *round, const JobPicture *picture)
{
    return picture->tokens * round->model->package.backbone.hidden * sizeof(float);
}

/* The pictures that the plan's tokens need, and that neither an earlier pass nor the cache has. */
static bool pictures_list(Round *round, Error *error)
{
    const RoundRow *rows = rows_of(round);
    TowerPicture *pictures = arena_array(&round->arena, TowerPicture, rows[0].job->media.picture_count);
    if (!pictures)
        return fail_memory(error);
    round->plan.pictures = pictures;
    for (JobPicture *picture = rows[0].job->media.pictures; picture; picture = picture->next)
        picture->is_listed = false;
    for (size_t i = 0; i < round_row_count(round); i++) {
        const JobRow *row = rows[i].row;
        for (const PictureUse *use = row->uses; use < row->uses + row->use_count; use++) {
            JobPicture *picture = use->picture;
            if (picture->is_known || picture->is_listed || use->end <= round->plan_rows[i].start)
                continue;
            picture->is_known = has_saved_work(round) &&
                                memo_recall(&round->caches->pictures, &picture->cache_key, picture->picture.rows);
            picture->is_listed = !picture->is_known;
            if (picture->is_listed)
                pictures[round->plan.picture_count++] = picture->picture;
        }
    }
    return true;
}

static void pictures_keep(const Round *round, const Job *job)
{
    for (JobPicture *picture = job->media.pictures; picture; picture = picture->next) {
        picture->is_known |= picture->is_listed;
        if (picture->is_listed && has_saved_work(round))
            memo_add(&round->caches->pictures, &picture->cache_key, picture->picture.rows,
                     picture_bytes(round, picture));
    }
}

static Sharing sharing_of(const Model *model)
{
    if (!model->shares)
        return SHARE_NOTHING;
    return model->package.mask == MASK_NONCAUSAL && model->backend->causal_layers > 0 ? SHARE_EARLY : SHARE_CLOSED;
}

bool round_plan(Round *round, Error *error)
{
    size_t count = round_row_count(round);
    size_t *matched = arena_array(&round->arena, size_t, count);
    round->plan_rows = arena_array(&round->arena, PlanRow, count);
    if (!matched || !round->plan_rows || round->rows.failed)
        return fail_memory(error);
    origins_choose(round, matched);
    for (size_t i = 0; has_saved_work(round) && !round->saves_nothing && i < count; i++)
        if (i == 0 || round->plan_rows[i].tokens.shared != round->plan_rows[i - 1].tokens.shared)
            saves_reserve(round, &round->plan_rows[i], matched[i]);
    if (round->arena.failed)
        return fail_memory(error);
    return plan_build(&round->plan, round->plan_rows, count, sharing_of(round->model), &round->arena, error) &&
           (!round->plan.places || pictures_list(round, error));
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
    family_answer(&round->model->family, row->request, row->row, hidden, round->scratch);
    row->is_answered = true;
    const Question *question = row->row->question;
    if (round->caches && !question->fault.message)
        memo_add(&round->caches->answers, &row->key, question->probabilities, question->option_count * sizeof(double));
}

/* A device masks by adding, so one row's overflow reaches the other rows of its pass, and what they save. */
static bool is_spoilt(const Round *round)
{
    size_t count = round->model->backend->device ? round->plan.read_count * round->model->package.backbone.hidden : 0;
    for (size_t i = 0; i < count; i++)
        if (!isfinite(round->hidden[i]))
            return true;
    return false;
}

/* The work for other salts is left out, since its size tells of their requests. */
static size_t salt_tokens(const Round *round, uint32_t cache_salt)
{
    size_t tokens = 0;
    for (size_t i = 0; i < round_row_count(round); i++)
        tokens += rows_of(round)[i].cache_salt == cache_salt ? round->plan_rows[i].added_tokens : 0;
    return tokens;
}

bool round_step(Round *round)
{
    round->done = round->model->backend->pass_step(round->pass);
    const RoundRow *rows = rows_of(round);
    for (size_t i = 0; round->done == PASS_FAILED && i < round_row_count(round); i++)
        if (rows[i].job)
            rows[i].job->error = round->model->backend->failure;
    if (round->done < 1)
        return round->done == PASS_FAILED;
    if (round->plan.picture_count > 0 && rows[0].job)
        pictures_keep(round, rows[0].job);
    round->is_spoilt = is_spoilt(round);
    for (size_t i = 0; i < round_row_count(round); i++) {
        if (!rows[i].job)
            continue;
        if (round->is_spoilt && round_row_count(round) > 1)
            rows[i].job->is_isolated = true;
        else
            row_answer(round, rows[i].row, &round->plan_rows[i]);
        if (i == 0 || rows[i].job != rows[i - 1].job)
            rows[i].job->computed_tokens += salt_tokens(round, rows[i].cache_salt);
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
    bool is_sound = round->done == 1 && !round->is_spoilt;
    for (size_t i = 0; i < round_row_count(round); i++) {
        const RoundRow *row = &rows_of(round)[i];
        if (row->job && !row->row->is_answered)
            row->job->next_row = size_min(row->job->next_row, (size_t)(row->row - row->job->rows));
        if (row->job)
            row->job->round = NULL;
        if (row->held)
            prefix_cache_release(&round->caches->prefixes, row->held, false);
        for (size_t j = 0; round->plan_rows && j < ROW_SAVES; j++)
            if (round->plan_rows[i].saves[j])
                prefix_cache_release(&round->caches->prefixes, round->plan_rows[i].saves[j], is_sound);
    }
    buffer_free(&round->rows);
    arena_free(&round->arena);
    *round = (Round){round->model, round->precision, round->caches, .done = 0};
}
