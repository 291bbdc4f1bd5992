#include "engine/job.h"

static bool row_add(Job *job, Request *request, size_t index, const Prompts *prompts, Error *error)
{
    const Row *row = &prompts->rows[index];
    size_t own_count = row->length - prompts->shared_count;
    Token *own = arena_array(&job->arena, Token, own_count);
    if (!own)
        return fail_memory(error);
    memcpy(own, row->own_ids, own_count * sizeof *own);
    for (size_t i = 0; i < row->read_count; i++) {
        size_t at = row->read_at[i] - prompts->shared_count;
        if (at >= own_count || token_role(own[at]) != ROLE_PLAIN)
            return fail(error, DECISOR_ERROR_MODEL, "tokenizer.json cannot spell the model's own prompt");
        own[at] = token_with_role(own[at], i + 1 == row->read_count ? ROLE_ROW_END : ROLE_OPTION_END);
    }
    job->rows[job->row_count++] = (JobRow){.tokens = {prompts->shared_ids, prompts->shared_count, own, row->length},
                                           .read_count = row->read_count,
                                           .request = request,
                                           .question = &request->questions[index]};
    return true;
}

bool job_prepare_within(Job *job, const Model *model, Request *requests, size_t count, TokenBudget budget, Error *error)
{
    size_t questions = 0;
    for (size_t i = 0; i < count; i++)
        questions += requests[i].question_count;
    job->rows = arena_array(&job->arena, JobRow, questions);
    if (!job->rows)
        return fail_memory(error);
    for (Request *request = requests; request < requests + count; request++) {
        Prompts prompts;
        if (!family_encode(&model->family, request, &budget, &prompts, error))
            return false;
        for (size_t i = 0; i < request->question_count; i++)
            if (prompts.rows[i].length > 0 && !row_add(job, request, i, &prompts, error))
                return false;
    }
    job->tokens = budget.spent_tokens;
    return true;
}

bool job_prepare(Job *job, const Model *model, Request *requests, size_t count, Error *error)
{
    TokenBudget budget = {model->package.row_limit, model->max_request_tokens, 0};
    return job_prepare_within(job, model, requests, count, budget, error);
}

ResponseStyle job_response_style(const Job *job, const Model *model)
{
    return (ResponseStyle){.model = model->package.name,
                           .uncalibrated = !model->family.kind->is_calibrated,
                           .confidence = model->confidence,
                           .revision = model->revision,
                           .model_sha256 = model->package.identity,
                           .precision = precision_name(model->precision),
                           .isa = model->backend->isa,
                           .queue_seconds = job->started_at - job->submitted_at,
                           .compute_seconds = job->finished_at - job->started_at,
                           .computed_tokens = job->computed_tokens};
}

void job_free(Job *job)
{
    arena_free(&job->arena);
}
