/* Activation-aware quantization in one pass of the samples through the float model. A pass goes layer by layer, so when
 * a layer first shows its inputs, the one before it is complete, and is scaled, rounded, written and forgotten. */
#include "quantize/token_weights.h"
#include "quantize/workshop.h"

typedef struct {
    const Workshop *workshop;
    size_t layer;
    Gram grams[SITE_COUNT];
    float *scales[SITE_COUNT];
    GramWork work;
    float *token_weights;
    Region memory;
    bool ok;
    Error *error;
} Awq;

static const SiteTensors *site_of(const Awq *awq, Site site)
{
    return &awq->workshop->scheme.sites[awq->layer * SITE_COUNT + site];
}

static size_t awq_lay_out(Awq *awq, const Plan *plan)
{
    const Scheme *scheme = &awq->workshop->scheme;
    Layout layout = {awq->memory.data, 0};
    for (Site site = 0; site < SITE_COUNT; site++) {
        size_t widest = 0;
        for (size_t i = site; i < scheme->site_count; i += SITE_COUNT)
            widest = size_max(widest, scheme->sites[i].is_quantized ? scheme->sites[i].inputs : 0);
        gram_lay_out(&awq->grams[site], widest, &layout);
        awq->scales[site] = layout_array(&layout, float, widest);
    }
    gram_work_lay_out(&awq->work, scheme->widest, &layout);
    awq->token_weights = layout_array(&layout, float, plan->token_count);
    return layout.size;
}

static void layer_begin(Awq *awq, size_t layer)
{
    awq->layer = layer;
    for (Site site = 0; site < SITE_COUNT; site++)
        if (site_of(awq, site)->is_quantized)
            gram_begin(&awq->grams[site], site_of(awq, site)->inputs);
}

/* An input can be scaled only if something ahead of it can take the inverse: a norm, or the rows of up_proj. */
static bool site_scale(Awq *awq, Site site)
{
    const SiteTensors *tensors = site_of(awq, site);
    Gram *gram = &awq->grams[site];
    float *scales = awq->scales[site];
    if (!gram_factor(gram, &awq->work))
        return fail(awq->error, DECISOR_ERROR_MODEL, "the input of %s is not finite; the model's weights are damaged",
                    tensors->matrices[0]->name);
    if (tensors->norm || (site == SITE_MLP_OUT && site_of(awq, SITE_MLP_IN)->is_quantized))
        return scales_search(awq->workshop, tensors, gram, scales, awq->error) &&
               (!tensors->norm || scales_fold(awq->workshop, tensors, scales, awq->error));
    for (size_t i = 0; i < tensors->inputs; i++)
        scales[i] = 1;
    return true;
}

static bool site_round(const Awq *awq, Site site)
{
    const SiteTensors *tensors = site_of(awq, site);
    for (size_t i = 0; i < tensors->matrix_count; i++) {
        bool is_up = site == SITE_MLP_IN && i + 1 == tensors->matrix_count;
        Treatment treatment = {&awq->grams[site], awq->scales[site],
                               is_up && site_of(awq, SITE_MLP_OUT)->is_quantized ? awq->scales[SITE_MLP_OUT] : NULL};
        if (!matrix_round(awq->workshop, tensors->matrices[i], treatment, awq->error))
            return false;
    }
    return true;
}

static bool layer_finish(Awq *awq)
{
    for (Site site = 0; site < SITE_COUNT; site++)
        if (site_of(awq, site)->is_quantized && !site_scale(awq, site))
            return false;
    for (Site site = 0; site < SITE_COUNT; site++)
        if (site_of(awq, site)->is_quantized && !site_round(awq, site))
            return false;
    return true;
}

/* A site sees the plan's tokens in order, so its count of them says where a block starts. */
static void awq_see(void *context, const Sighting *sighting)
{
    Awq *awq = context;
    if (awq->ok && sighting->layer != awq->layer) {
        awq->ok = layer_finish(awq);
        layer_begin(awq, sighting->layer);
    }
    if (!awq->ok || !site_of(awq, sighting->site)->is_quantized)
        return;
    Gram *gram = &awq->grams[sighting->site];
    float weights[BLOCK_TOKENS];
    token_weights_temper(sighting, gram->inputs, awq->token_weights + gram->token_count, weights);
    gram_add(gram, &awq->work, sighting->rows, sighting->stride, weights, sighting->count);
}

bool awq_run(const Workshop *workshop, Backend *backend, const Plan *plan, Watch watch, Error *error)
{
    Awq awq = {.workshop = workshop, .work = {.pool = workshop->pool, .kernels = &workshop->kernels}, .error = error};
    if (!region_allocate(&awq.memory, awq_lay_out(&awq, plan), "quantize this model", error))
        return false;
    awq_lay_out(&awq, plan);
    token_weights_make(plan, awq.token_weights);
    layer_begin(&awq, 0);
    Tap tap = {awq_see, &awq};
    Pass *pass = backend->pass_begin_tapped(backend, plan, &tap, error);
    awq.ok = pass != NULL;
    for (double done = 0; awq.ok && done < 1;) {
        done = backend->pass_step(pass);
        awq.ok = awq.ok && watch_report_layer(watch, awq.layer, workshop->scheme.site_count / SITE_COUNT, done, error);
    }
    if (pass)
        backend->pass_end(pass);
    bool ok = awq.ok && layer_finish(&awq);
    region_free(&awq.memory);
    return ok;
}
