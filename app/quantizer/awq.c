/* Activation-aware quantization in one pass of the samples through the float model. A pass goes layer by layer, so when
 * a layer first shows its inputs, the one before it is complete, and is scaled, rounded, written and forgotten. */
#include "quantizer/awq.h"

#include "quantizer/rounding.h"
#include "quantizer/scaling.h"
#include "quantizer/token_weights.h"

typedef struct {
    const Quantizer *quantizer;
    size_t layer;
    Gram grams[LINEAR_ROLES];
    float *scales[LINEAR_ROLES];
    GramWork work;
    float *token_weights;
    Region memory;
    bool ok;
    Error *error;
} Awq;

static const LinearGroup *linear_of(const Awq *awq, LinearRole linear)
{
    return &awq->quantizer->scheme.linears[awq->layer * LINEAR_ROLES + linear];
}

static size_t awq_lay_out(Awq *awq, const Plan *plan)
{
    const Scheme *scheme = &awq->quantizer->scheme;
    Layout layout = {awq->memory.data, 0};
    for (LinearRole linear = 0; linear < LINEAR_ROLES; linear++) {
        size_t widest = 0;
        for (size_t i = linear; i < scheme->linear_count; i += LINEAR_ROLES)
            widest = size_max(widest, scheme->linears[i].is_quantized ? scheme->linears[i].inputs : 0);
        gram_lay_out(&awq->grams[linear], widest, &layout);
        awq->scales[linear] = layout_array(&layout, float, widest);
    }
    gram_work_lay_out(&awq->work, scheme->widest, &layout);
    awq->token_weights = layout_array(&layout, float, plan->token_count);
    return layout.size;
}

static void layer_begin(Awq *awq, size_t layer)
{
    awq->layer = layer;
    for (LinearRole linear = 0; linear < LINEAR_ROLES; linear++)
        if (linear_of(awq, linear)->is_quantized)
            gram_begin(&awq->grams[linear], linear_of(awq, linear)->inputs);
}

/* An input can be scaled only if something ahead of it can take the inverse: a norm, or the rows of up_proj. */
static bool linear_scale(Awq *awq, LinearRole linear)
{
    const LinearGroup *linears = linear_of(awq, linear);
    Gram *gram = &awq->grams[linear];
    float *scales = awq->scales[linear];
    if (!gram_factor(gram, &awq->work))
        return fail(awq->error, DECISOR_ERROR_MODEL, "the input of %s is not finite; the model's weights are damaged",
                    linears->matrices[0]->name);
    if (linears->norm || (linear == LINEAR_MLP_OUT && linear_of(awq, LINEAR_MLP_IN)->is_quantized))
        return scales_search(awq->quantizer, linears, gram, scales, awq->error) &&
               (!linears->norm || scales_fold(awq->quantizer, linears, scales, awq->error));
    for (size_t i = 0; i < linears->inputs; i++)
        scales[i] = 1;
    return true;
}

static bool linear_round(const Awq *awq, LinearRole linear)
{
    const LinearGroup *linears = linear_of(awq, linear);
    for (size_t i = 0; i < linears->matrix_count; i++) {
        bool is_up = linear == LINEAR_MLP_IN && i + 1 == linears->matrix_count;
        RoundingOptions options = {&awq->grams[linear], awq->scales[linear],
                                   is_up && linear_of(awq, LINEAR_MLP_OUT)->is_quantized ? awq->scales[LINEAR_MLP_OUT]
                                                                                         : NULL};
        if (!matrix_round(awq->quantizer, linears->matrices[i], options, awq->error))
            return false;
    }
    return true;
}

static bool layer_finish(Awq *awq)
{
    for (LinearRole linear = 0; linear < LINEAR_ROLES; linear++)
        if (linear_of(awq, linear)->is_quantized && !linear_scale(awq, linear))
            return false;
    for (LinearRole linear = 0; linear < LINEAR_ROLES; linear++)
        if (linear_of(awq, linear)->is_quantized && !linear_round(awq, linear))
            return false;
    return true;
}

/* A projection sees the plan's tokens in order, so its count of them says where a block starts. */
static void awq_observe(void *context, const Activations *activations)
{
    Awq *awq = context;
    if (awq->ok && activations->layer != awq->layer) {
        awq->ok = layer_finish(awq);
        layer_begin(awq, activations->layer);
    }
    if (!awq->ok || !linear_of(awq, activations->linear)->is_quantized)
        return;
    Gram *gram = &awq->grams[activations->linear];
    float weights[BLOCK_TOKENS];
    token_weights_temper(activations, gram->inputs, awq->token_weights + gram->token_count, weights);
    gram_add(gram, &awq->work, activations->rows, activations->stride, weights, activations->count);
}

bool awq_run(const Quantizer *quantizer, Backend *backend, const Plan *plan, ProgressWatch watch, Error *error)
{
    Awq awq = {
        .quantizer = quantizer, .work = {.pool = quantizer->pool, .kernels = &quantizer->kernels}, .error = error};
    if (!region_allocate(&awq.memory, awq_lay_out(&awq, plan), "quantize this model", error))
        return false;
    awq_lay_out(&awq, plan);
    token_weights_make(plan, awq.token_weights);
    layer_begin(&awq, 0);
    ActivationHook hook = {awq_observe, &awq};
    Pass *pass = backend->packer->pass_begin_hooked(backend, plan, &hook, error);
    awq.ok = pass != NULL;
    for (StepStatus status = STEP_MORE; awq.ok && status != STEP_DONE;) {
        if ((status = backend->pass_step(pass)) == STEP_FAILED)
            *error = pass->error;
        awq.ok = awq.ok && status != STEP_FAILED &&
                 watch_report_layer(watch, awq.layer, quantizer->scheme.linear_count / LINEAR_ROLES, pass->done, error);
    }
    if (pass)
        backend->pass_end(pass);
    bool ok = awq.ok && layer_finish(&awq);
    region_free(&awq.memory);
    return ok;
}
