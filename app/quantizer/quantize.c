#include "quantizer/quantize.h"

#include "engine/batch.h"
#include "engine/options.h"
#include "quantizer/awq.h"
#include "quantizer/documents.h"
#include "quantizer/rounding.h"

typedef struct {
    const QuantizeOptions *given;
    decisor_options options;
    ProgressWatch watch;
    Staging staging;
    Samples samples;
    Model *source, *quantized;
    Quantizer quantizer;
    Documents documents;
} QuantizeJob;

/* Whatever can be refused without the weights is, before they are downloaded. */
static bool samples_prepare(QuantizeJob *job, Error *error)
{
    const QuantizeOptions *given = job->given;
    decisor_options options = job->options;
    options.flags |= DECISOR_NO_WEIGHTS;
    Model *model = model_open(given->model, &options, error);
    bool ok =
        model && scheme_check_source(&model->package, error) &&
        samples_choose(&job->samples, model, given->samples_name, given->samples, given->method == METHOD_AWQ, error);
    model_release(model);
    return ok;
}

static bool layers_round_plainly(const QuantizeJob *job, Error *error)
{
    const Scheme *scheme = &job->quantizer.scheme;
    for (size_t i = 0; i < scheme->linear_count; i++) {
        const LinearGroup *linear = &scheme->linears[i];
        if (!watch_report(job->watch, "rounding", (double)i / (double)scheme->linear_count, error))
            return false;
        for (size_t j = 0; linear->is_quantized && j < linear->matrix_count; j++)
            if (!matrix_round(&job->quantizer, linear->matrices[j], (RoundingOptions){0}, error))
                return false;
    }
    return true;
}

static bool layers_calibrate(QuantizeJob *job, Error *error)
{
    Model *model = job->source;
    SampleJob samples = {0};
    Batch batch = batch_of(model, PRECISION_F32, NULL);
    bool ok = sample_job_open(&samples, model, &job->samples.calibration, error);
    if (ok)
        batch_add_all(&batch, &samples.job);
    ok = ok && batch_plan(&batch, error);
    /* Every layer must see the same tokens, since their weights go by their places in the plan. */
    batch.plan.early = NULL;
    ok = ok && awq_run(&job->quantizer, model->backend, &batch.plan, job->watch, error);
    batch_end(&batch);
    sample_job_close(&samples);
    return ok;
}

static bool package_write(QuantizeJob *job, Error *error)
{
    Quantizer *quantizer = &job->quantizer;
    Model *source = job->source;
    bool is_awq = job->given->method == METHOD_AWQ;
    job->documents = (Documents){.source = source, .staging = &job->staging, .progress = job->watch.progress};
    return watch_report(job->watch, "copying", 0, error) &&
           quantizer_open(quantizer, &source->package, job->options.isa, source->pool, &job->staging, error) &&
           documents_begin(&job->documents, &quantizer->scheme, &quantizer->shards,
                           is_awq ? "-W4A16-AWQ" : "-W4A16-RTN", error) &&
           (is_awq ? layers_calibrate(job, error) : layers_round_plainly(job, error)) &&
           shards_finish(&quantizer->shards, error) && documents_finish(&job->documents, &quantizer->shards, error);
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

static bool result_check(QuantizeJob *job, QuantizeResult *result, Error *error)
{
    const Scheme *scheme = &job->quantizer.scheme;
    job->quantized = model_open(job->staging.folder.text, &job->options, error);
    if (!job->quantized)
        return fail_within(error, "the new package does not load");
    *result = (QuantizeResult){.group = scheme->group,
                               .quantized_matrices = scheme->quantized_count,
                               .unfit_matrices = scheme->unfit_count,
                               .original_bytes = package_bytes(&job->source->package),
                               .bytes = package_bytes(&job->quantized->package),
                               .calibration = counts_of(&job->samples.calibration),
                               .check = counts_of(&job->samples.check)};
    buffer_append_text(&result->left_out, buffer_text(&job->documents.left_out));
    return agreement_measure(&result->agreement, job->source, job->quantized, &job->samples.check, job->watch, error);
}

bool quantize(const QuantizeOptions *given, QuantizeResult *result, Error *error)
{
    *result = (QuantizeResult){0};
    QuantizeJob job = {.given = given,
                       .watch = {{given->options.progress, given->options.progress_context}, given->is_cancelled}};
    if (!options_read(&given->options, &job.options, error))
        return false;
    job.options.precision = "f32";
    bool ok = staging_open(&job.staging, given->folder, error) && samples_prepare(&job, error) &&
              (job.source = model_open(given->model, &job.options, error)) && package_write(&job, error) &&
              result_check(&job, result, error) && staging_commit(&job.staging, error);
    model_release(job.quantized);
    documents_free(&job.documents);
    quantizer_close(&job.quantizer);
    model_release(job.source);
    samples_free(&job.samples);
    staging_close(&job.staging);
    return ok;
}
