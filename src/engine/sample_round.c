#include "engine/sample_round.h"

#include <math.h>

static bool picture_attach(Job *job, Request *request, uint32_t seed, Error *error)
{
    size_t bytes = (size_t)3 * SAMPLE_SIDE * SAMPLE_SIDE;
    MediaUnit *unit = arena_array(&job->arena, MediaUnit, 1);
    uint8_t *pixels = arena_array(&job->arena, uint8_t, bytes);
    if (!unit || !pixels)
        return fail_memory(error);
    sample_paint(pixels, seed);
    *unit = (MediaUnit){.width = SAMPLE_SIDE, .height = SAMPLE_SIDE, .frames = {pixels, pixels}};
    media_unit_seal(unit);
    Text file = {(const char *)pixels, bytes};
    return job_media_declare(&job->media, file, (Media){.units = unit, .unit_count = 1}, &job->arena, error) &&
           request_attach(request, false, file, error);
}

/* The result must not depend on the user's options, so the samples know no limits and are always one plan. */
bool samples_open(Samples *samples, const Model *model, SampleChoice choice, Precision precision, Error *error)
{
    *samples = (Samples){.round = {.model = model, .precision = precision}};
    bool has_pictures = model->family.reads_media && model->package.backbone.tower;
    for (uint32_t i = 0; i < choice.count; i++) {
        Request *request = &samples->requests[i];
        bool has_picture = has_pictures && i + choice.picture_count >= choice.count;
        if (!request_parse(request, text_of(choice.texts[i]), error) ||
            (has_picture && !picture_attach(&samples->job, request, choice.seed + i, error)))
            return false;
        request->long_context = true;
    }
    if (!job_prepare_within(&samples->job, model, samples->requests, choice.count, (TokenBudget){SIZE_MAX, SIZE_MAX, 0},
                            error))
        return false;
    while (samples->job.next_row < samples->job.row_count && !samples->round.rows.failed)
        round_add(&samples->round, &samples->job);
    return true;
}

void samples_close(Samples *samples)
{
    round_end(&samples->round);
    job_free(&samples->job);
    for (size_t i = 0; i < SAMPLE_COUNT; i++)
        request_free(&samples->requests[i]);
}

bool samples_answer(Samples *samples, Progress progress, Error *error)
{
    enum { STEPS = 1000 };
    if (!round_begin(&samples->round, error))
        return false;
    for (bool is_finished = false; !is_finished;) {
        is_finished = round_step(&samples->round);
        if (samples->job.error.status != DECISOR_OK) {
            *error = samples->job.error;
            return false;
        }
        progress_report(progress, "pack", "check", (uint64_t)(samples->round.done * STEPS), STEPS);
    }
    return true;
}

double samples_gap(const Samples *left, const Samples *right, size_t row)
{
    const Question *wanted = left->job.rows[row].row->question;
    const Question *found = right->job.rows[row].row->question;
    double largest = wanted->fault.message || found->fault.message;
    for (size_t j = 0; largest < 1 && j < wanted->option_count; j++)
        largest = fmax(largest, fabs(wanted->probabilities[j] - found->probabilities[j]));
    return largest;
}
