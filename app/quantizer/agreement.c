#include "quantizer/agreement.h"

#include "engine/batch.h"

static bool job_answer(Job *job, const Model *model, const char *item, ProgressWatch watch, Error *error)
{
    Batch batch = batch_of(model, PRECISION_F32, NULL);
    batch.options.releases_weights = true;
    batch_add_all(&batch, job);
    bool ok = batch_begin(&batch, error);
    for (StepStatus status = STEP_MORE; ok && status != STEP_DONE;) {
        if ((status = batch_step(&batch)) == STEP_FAILED)
            *error = job->error;
        ok = status != STEP_FAILED && watch_report(watch, item, batch.pass->done, error);
    }
    batch_end(&batch);
    for (size_t i = 0; ok && i < job->row_count; i++)
        ok = request_check_questions(job->rows[i].request, error) || fail_within(error, "%s", item);
    return ok;
}

static size_t best_option(const Question *question)
{
    size_t best = 0;
    for (size_t i = 1; i < question->option_count; i++)
        best = question->probabilities[i] > question->probabilities[best] ? i : best;
    return best;
}

static Agreement jobs_compare(const Job *original, const Job *quantized)
{
    Agreement agreement = {.question_count = original->row_count};
    for (size_t i = 0; i < original->row_count; i++) {
        const Question *wanted = original->rows[i].row->question;
        const Question *found = quantized->rows[i].row->question;
        double change = 0;
        for (size_t j = 0; j < wanted->option_count; j++)
            change = fmax(change, fabs(wanted->probabilities[j] - found->probabilities[j]));
        agreement.same_count += best_option(wanted) == best_option(found);
        agreement.mean_change += change / (double)original->row_count;
        agreement.largest_change = fmax(agreement.largest_change, change);
    }
    return agreement;
}

bool agreement_measure(Agreement *agreement, const Model *original, const Model *quantized, const SampleSet *samples,
                       ProgressWatch watch, Error *error)
{
    SampleJob before = {0};
    SampleJob after = {0};
    bool ok = sample_job_open(&before, original, samples, error) &&
              job_answer(&before.job, original, "asking the original", watch, error) &&
              sample_job_open(&after, quantized, samples, error) &&
              job_answer(&after.job, quantized, "asking the result", watch, error);
    if (ok)
        *agreement = jobs_compare(&before.job, &after.job);
    sample_job_close(&before);
    sample_job_close(&after);
    return ok;
}
