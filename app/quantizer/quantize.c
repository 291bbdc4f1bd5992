#include "quantizer/quantize.h"

#include "engine/batch.h"
#include "engine/options.h"
#include "quantizer/awq.h"
#include "quantizer/documents.h"
#include "quantizer/rounding.h"

typedef struct {
    const QuantizeOptions *order;
    decisor_options options;
    ProgressWatch watch;
    Staging staging;
    Samples samples;
    Model *source, *result;
    Quantizer quantizer;
    Documents documents;
} QuantizeJob;

/* Whatever can be refused without the weights is, before they are downloaded. */
static bool samples_prepare(QuantizeJob *work, Error *error)
{
    const QuantizeOptions *order = work->order;
    decisor_options options = work->options;
    options.flags |= DECISOR_NO_WEIGHTS;
    Model *model = model_open(order->model, &options, error);
    bool ok =
        model && scheme_check_source(&model->package, error) &&
        samples_choose(&work->samples, model, order->samples_name, order->samples, order->method == METHOD_AWQ, error);
    model_release(model);
    return ok;
}

static bool layers_round_plainly(const QuantizeJob *work, Error *error)
{
    const Scheme *scheme = &work->quantizer.scheme;
    for (size_t i = 0; i < scheme->linear_count; i++) {
        const LinearGroup *linear = &scheme->linears[i];
        if (!watch_report(work->watch, "rounding", (double)i / (double)scheme->linear_count, error))
            return false;
        for (size_t j = 0; linear->is_quantized && j < linear->matrix_count; j++)
            if (!matrix_round(&work->quantizer, linear->matrices[j], (RoundingOptions){0}, error))
                return false;
    }
    return true;
}

static bool layers_calibrate(QuantizeJob *work, Error *error)
{
    Model *model = work->source;
    SampleJob samples = {0};
    Batch batch = batch_of(model, PRECISION_F32, NULL);
    bool ok = sample_job_open(&samples, model, &work->samples.calibration, error);
    if (ok)
        batch_add_all(&batch, &samples.job);
    ok = ok && batch_plan(&batch, error);
    /* Every layer must see the same tokens, since their weights go by their places in the plan. */
    batch.plan.early = NULL;
    ok = ok && awq_run(&work->quantizer, model->backend, &batch.plan, work->watch, error);
    batch_end(&batch);
    sample_job_close(&samples);
    return ok;
}

static bool package_write(QuantizeJob *work, Error *error)
{
    Quantizer *quantizer = &work->quantizer;
    Model *source = work->source;
    bool is_awq = work->order->method == METHOD_AWQ;
    work->documents = (Documents){.source = source, .staging = &work->staging, .progress = work->watch.progress};
    return watch_report(work->watch, "copying", 0, error) &&
           quantizer_open(quantizer, &source->package, work->options.isa, source->pool, &work->staging, error) &&
           documents_begin(&work->documents, &quantizer->scheme, &quantizer->shards,
                           is_awq ? "-W4A16-AWQ" : "-W4A16-RTN", error) &&
           (is_awq ? layers_calibrate(work, error) : layers_round_plainly(work, error)) &&
           shards_finish(&quantizer->shards, error) && documents_finish(&work->documents, &quantizer->shards, error);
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

static bool result_check(QuantizeJob *work, QuantizeResult *outcome, Error *error)
{
    const Scheme *scheme = &work->quantizer.scheme;
    work->result = model_open(work->staging.folder.text, &work->options, error);
    if (!work->result)
        return fail_within(error, "the new package does not load");
    *outcome = (QuantizeResult){.group = scheme->group,
                                .quantized_matrices = scheme->quantized_count,
                                .unfit_matrices = scheme->unfit_count,
                                .original_bytes = package_bytes(&work->source->package),
                                .bytes = package_bytes(&work->result->package),
                                .calibration = counts_of(&work->samples.calibration),
                                .check = counts_of(&work->samples.check)};
    buffer_append_text(&outcome->left_out, buffer_text(&work->documents.left_out));
    return agreement_measure(&outcome->agreement, work->source, work->result, &work->samples.check, work->watch, error);
}

bool quantize(const QuantizeOptions *order, QuantizeResult *outcome, Error *error)
{
    *outcome = (QuantizeResult){0};
    QuantizeJob work = {.order = order,
                        .watch = {{order->options.progress, order->options.progress_context}, order->is_cancelled}};
    if (!options_read(&order->options, &work.options, error))
        return false;
    work.options.precision = "f32";
    bool ok = staging_open(&work.staging, order->folder, error) && samples_prepare(&work, error) &&
              (work.source = model_open(order->model, &work.options, error)) && package_write(&work, error) &&
              result_check(&work, outcome, error) && staging_commit(&work.staging, error);
    model_release(work.result);
    documents_free(&work.documents);
    quantizer_close(&work.quantizer);
    model_release(work.source);
    samples_free(&work.samples);
    staging_close(&work.staging);
    return ok;
}
