/* Puts a model on a device, and believes the device only once it has answered as the CPU does. */
#include <math.h>

#include "backend/module.h"
#include "engine/sample_round.h"

/* So that the CPU takes a second or so. Four layers hold one of each kind. */
enum { CHECKED_WEIGHTS = 500000000, CHECKED_TOWER_WEIGHTS = 100000000, LEAST_CHECKED_LAYERS = 4 };

/* For the hidden states, as a share of their length; a probability may move by twice that. With integer weights, ggml
 * rounds the activations to 8 bits too. */
static double gap_limit(const Backend *backend)
{
    if (backend->has_published_integers)
        return 0.15;
    return backend->precision == PRECISION_F32 ? 0.002 : backend->precision == PRECISION_BF16 ? 0.05 : 0.025;
}

static size_t checked_layers(const Backbone *backbone, size_t weights)
{
    size_t width = backbone->query_heads * backbone->head_width;
    size_t per_layer = backbone->hidden * (3 * backbone->intermediate + 3 * width);
    return size_min(backbone->layer_count, size_max(weights / per_layer, LEAST_CHECKED_LAYERS));
}

static double hidden_gap(const Round *wanted, const Round *found, size_t row)
{
    size_t width = wanted->model->package.backbone.hidden;
    double squares = 0;
    double differences = 0;
    for (size_t i = 0; i < wanted->plan_rows[row].read_count; i++) {
        const float *left = wanted->hidden + wanted->plan_rows[row].reads[i] * width;
        const float *right = found->hidden + found->plan_rows[row].reads[i] * width;
        for (size_t j = 0; j < width; j++) {
            squares += (double)left[j] * left[j];
            differences += ((double)left[j] - right[j]) * ((double)left[j] - right[j]);
        }
    }
    return differences == 0 ? 0 : sqrt(differences / squares);
}

static void answer_write(Buffer *text, const JobRow *row)
{
    const Question *question = row->row->question;
    bool has_numbers = row->is_answered && !question->fault.message;
    for (size_t i = 0; has_numbers && i < question->option_count; i++)
        buffer_printf(text, "%s%.4f", i ? ", " : "", question->probabilities[i]);
    buffer_append_string(text, has_numbers ? "" : "no numbers");
}

static bool answers_compare(const Samples *wanted, const Samples *found, Error *error)
{
    const Backend *backend = found->round.model->backend;
    double limit = gap_limit(backend);
    for (size_t row = 0; row < wanted->job.row_count; row++) {
        double gap = hidden_gap(&wanted->round, &found->round, row);
        if (gap <= limit && samples_gap(wanted, found, row) <= 2 * limit)
            continue;
        Buffer text = {0};
        answer_write(&text, &found->job.rows[row]);
        buffer_append_string(&text, ", where the CPU gives ");
        answer_write(&text, &wanted->job.rows[row]);
        if (buffer_check(&text, error))
            error_set(error, DECISOR_ERROR_UNAVAILABLE,
                      "%s (%s) is refused, because it computes wrongly: for a built-in question it gives %s, and their "
                      "hidden states are %.1f%% apart; try --precision f32, another driver or ggml, or --device cpu",
                      backend->device, backend->isa, text.data, 100 * gap);
        buffer_free(&text);
        return false;
    }
    return true;
}

static bool backends_compare(const Model *model, const Model *on_cpu, Error *error)
{
    const char *texts[] = {checking_samples[0], checking_samples[SAMPLE_COUNT - 1]};
    SampleChoice choice = {texts, model->package.backbone.tower ? 2 : 1, .picture_count = 1};
    Samples wanted = {0};
    Samples found = {0};
    bool ok = samples_open(&found, model, choice, model->precision, error) &&
              samples_answer(&found, (Progress){0}, error) &&
              samples_open(&wanted, on_cpu, choice, PRECISION_F32, error) &&
              samples_answer(&wanted, (Progress){0}, error) && answers_compare(&wanted, &found, error);
    samples_close(&wanted);
    samples_close(&found);
    return ok;
}

static bool device_check(const Model *model, const char *isa, Error *error)
{
    const Backbone *whole = &model->package.backbone;
    Backbone text = *whole;
    Backbone tower = whole->tower ? *whole->tower : (Backbone){0};
    text.layer_count = checked_layers(whole, CHECKED_WEIGHTS);
    if (whole->tower) {
        tower.layer_count = checked_layers(whole->tower, CHECKED_TOWER_WEIGHTS);
        text.tower = &tower;
    }
    Model on_cpu = *model;
    if (!(on_cpu.backend = cpu_backend_open(&text, isa, model->pool, error)))
        return false;
    on_cpu.backend->is_frugal = true;
    model->backend->shorten(model->backend, text.layer_count, tower.layer_count);
    bool ok = backends_compare(model, &on_cpu, error);
    model->backend->shorten(model->backend, whole->layer_count, whole->tower ? whole->tower->layer_count : 0);
    on_cpu.backend->close(on_cpu.backend);
    return ok;
}

bool device_require(const decisor_options *options, Error *error)
{
    if (options->recheck_margin > 0)
        return fail(error, DECISOR_ERROR_ARGUMENT,
                    "a recheck is for the CPU's integer precisions; a device holds the weights in one form only");
    const Module *module = module_load(error);
    return module && module->find(options->device, error);
}

bool model_move_to_device(Model *model, const decisor_options *options, Error *error)
{
    const Module *module = module_load(error);
    bool is_exact = strcmp(options->precision, "f32") == 0;
    if (!module ||
        !(model->backend = module->open(options->device, &model->package.backbone, is_exact, model->pool, error)))
        return false;
    model->precision = model->backend->precision;
    if (options->precision[0] == 'q' && !model->backend->has_published_integers)
        return fail(error, DECISOR_ERROR_ARGUMENT,
                    "on a device, this package runs at auto (%s) or f32; for 4 bits, make a package with `decisor "
                    "quantize`",
                    precision_name(model->precision));
    bool ok = device_check(model, options->isa, error);
    package_release_weights(&model->package);
    return ok;
}
