#include "quantize/quantize.h"

#include "engine/round.h"
#include "quantize/documents.h"

typedef struct {
    const Order *order;
    decisor_options options;
    Watch watch;
    Staging staging;
    Samples samples;
    Model *source, *result;
    Workshop workshop;
    Documents documents;
} Work;

/* Whatever can be refused without the weights is, before they are downloaded. */
static bool samples_prepare(Work *work, Error *error)
{
    const Order *order = work->order;
    decisor_options options = work->options;
    options.flags |= DECISOR_NO_WEIGHTS;
    Model *model = model_open(order->model, &options, error);
    bool ok =
        model && scheme_check_source(&model->package, error) &&
        samples_choose(&work->samples, model, order->samples_name, order->samples, order->method == METHOD_AWQ, error);
    model_close(model);
    return ok;
}

static bool layers_round_plainly(const Work *work, Error *error)
{
    const Scheme *scheme = &work->workshop.scheme;
    for (size_t i = 0; i < scheme->site_count; i++) {
        const SiteTensors *site = &scheme->sites[i];
        if (!watch_report(work->watch, "rounding", (double)i / (double)scheme->site_count, error))
            return false;
        for (size_t j = 0; site->is_quantized && j < site->matrix_count; j++)
            if (!matrix_round(&work->workshop, site->matrices[j], (Treatment){0}, error))
                return false;
    }
    return true;
}

static bool layers_calibrate(Work *work, Error *error)
{
    Model *model = work->source;
    SampleJob samples = {0};
    Round round = {.model = model, .precision = PRECISION_F32};
    bool ok = sample_job_open(&samples, model, &work->samples.calibration, error);
    while (ok && samples.job.next_row < samples.job.row_count && !round.rows.failed)
        round_add(&round, &samples.job);
    ok = ok && round_plan(&round, error);
    /* Every layer must see the same tokens, since their weights go by their places in the plan. */
    round.plan.early = NULL;
    ok = ok && awq_run(&work->workshop, model->backend, &round.plan, work->watch, error);
    round_end(&round);
    sample_job_close(&samples);
    return ok;
}

static bool package_write(Work *work, Error *error)
{
    Workshop *workshop = &work->workshop;
    Model *source = work->source;
    bool is_awq = work->order->method == METHOD_AWQ;
    work->documents = (Documents){.source = source, .staging = &work->staging, .progress = work->watch.progress};
    return watch_report(work->watch, "copying", 0, error) &&
           workshop_open(workshop, &source->package, work->options.isa, source->pool, &work->staging, error) &&
           documents_begin(&work->documents, &workshop->scheme, &workshop->shards, is_awq ? "-W4A16-AWQ" : "-W4A16-RTN",
                           error) &&
           (is_awq ? layers_calibrate(work, error) : layers_round_plainly(work, error)) &&
           shards_finish(&workshop->shards, error) && documents_finish(&work->documents, &workshop->shards, error);
}

static uint64_t package_bytes(const Package *package)
{
    uint64_t bytes = 0;
    for (const PackageFile *file = package->files.opened; file; file = file->next)
        bytes += file->mapping.size;
    return bytes;
}

static SampleCounts counts_of(const SampleSet *set)
{
    return (SampleCounts){sample_set_count(set), set->built_in_count, set->tokens};
}

static bool result_check(Work *work, Outcome *outcome, Error *error)
{
    const Scheme *scheme = &work->workshop.scheme;
    work->result = model_open(work->staging.folder.text, &work->options, error);
    if (!work->result)
        return fail_within(error, "the new package does not load");
    *outcome = (Outcome){.group = scheme->group,
                         .quantized_matrices = scheme->quantized_count,
                         .unfit_matrices = scheme->unfit_count,
                         .original_bytes = package_bytes(&work->source->package),
                         .bytes = package_bytes(&work->result->package),
                         .calibration = counts_of(&work->samples.calibration),
                         .check = counts_of(&work->samples.check)};
    buffer_append_text(&outcome->left_out, buffer_text(&work->documents.left_out));
    return agreement_measure(&outcome->agreement, work->source, work->result, &work->samples.check, work->watch, error);
}

bool quantize(const Order *order, Outcome *outcome, Error *error)
{
    *outcome = (Outcome){0};
    Work work = {.order = order,
                 .watch = {{order->options.progress, order->options.progress_context}, order->is_cancelled}};
    if (!options_read(&order->options, &work.options, error))
        return false;
    work.options.precision = "f32";
    bool ok = staging_open(&work.staging, order->folder, error) && samples_prepare(&work, error) &&
              (work.source = model_open(order->model, &work.options, error)) && package_write(&work, error) &&
              result_check(&work, outcome, error) && staging_commit(&work.staging, error);
    model_close(work.result);
    documents_free(&work.documents);
    workshop_close(&work.workshop);
    model_close(work.source);
    samples_free(&work.samples);
    staging_close(&work.staging);
    return ok;
}
