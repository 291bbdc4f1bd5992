#include "engine/sample_batch.h"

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
bool sample_batch_open(SampleBatch *samples, Batch batch, SampleChoice choice, Error *error)
{
    *samples = (SampleBatch){.batch = batch};
    const Model *model = batch.model;
    bool has_pictures = model->family.reads_media && model->package.backbone.vision;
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
    samples->batch.shares = samples->batch.options.releases_weights = true;
    batch_add_all(&samples->batch, &samples->job);
    return true;
}

void sample_batch_close(SampleBatch *samples)
{
    batch_end(&samples->batch);
    job_free(&samples->job);
    for (size_t i = 0; i < SAMPLE_COUNT; i++)
        request_free(&samples->requests[i]);
}

bool sample_batch_answer(SampleBatch *samples, Progress progress, Error *error)
{
    enum { STEPS = 1000 };
    if (!batch_begin(&samples->batch, error))
        return false;
    for (StepStatus status = STEP_MORE; status != STEP_DONE;) {
        if ((status = batch_step(&samples->batch)) == STEP_FAILED) {
            *error = samples->job.error;
            return false;
        }
        progress_report(progress, "pack", "check", (uint64_t)(samples->batch.pass->done * STEPS), STEPS);
    }
    return true;
}

double sample_batch_gap(const SampleBatch *left, const SampleBatch *right, size_t row)
{
    const Question *wanted = left->job.rows[row].row->question;
    const Question *found = right->job.rows[row].row->question;
    double largest = wanted->fault.message || found->fault.message;
    for (size_t j = 0; largest < 1 && j < wanted->option_count; j++)
        largest = fmax(largest, fabs(wanted->probabilities[j] - found->probabilities[j]));
    return largest;
}
