#include "quantize/agreement.h"

#include "engine/round.h"

static bool job_answer(Job *job, const Model *model, const char *item, Watch watch, Error *error)
{
    Round round = {.model = model, .precision = PRECISION_F32};
    while (job->next_row < job->row_count && !round.rows.failed)
        round_add(&round, job);
    model->backend->is_frugal = true;
    bool ok = round_begin(&round, error);
    for (bool is_finished = false; ok && !is_finished;) {
        is_finished = round_step(&round);
        ok = watch_report(watch, item, round.done, error);
    }
    round_end(&round);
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
                       Watch watch, Error *error)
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
