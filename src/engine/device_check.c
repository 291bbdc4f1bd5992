#include "engine/device_check.h"

#include <math.h>

#include "backend/cpu/backend.h"
#include "engine/sample_batch.h"

/* So that the CPU takes a second or so. Four layers hold one of each kind. */
enum { CHECKED_WEIGHTS = 500000000, CHECKED_VISION_WEIGHTS = 100000000, LEAST_CHECKED_LAYERS = 4 };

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
    size_t width = backbone->query_heads * backbone->head_dim;
    size_t per_layer = backbone->hidden * (3 * backbone->intermediate + 3 * width);
    return size_min(backbone->layer_count, size_max(weights / per_layer, LEAST_CHECKED_LAYERS));
}

static double hidden_gap(const Batch *wanted, const Batch *found, size_t row)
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

static bool answers_compare(const SampleBatch *wanted, const SampleBatch *found, Error *error)
{
    const Backend *backend = found->batch.backend;
    double limit = gap_limit(backend);
    for (size_t row = 0; row < wanted->job.row_count; row++) {
        double gap = hidden_gap(&wanted->batch, &found->batch, row);
        if (gap <= limit && sample_batch_gap(wanted, found, row) <= 2 * limit)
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

/* A large model is compared on its first layers. */
static bool samples_answer_on(Backend *backend, const Model *model, SampleBatch *samples, Error *error)
{
    const Backbone *backbone = &model->package.backbone;
    const char *texts[] = {checking_samples[0], checking_samples[SAMPLE_COUNT - 1]};
    Batch batch = batch_of(model, backend->precision, NULL);
    batch.backend = backend;
    batch.depth = checked_layers(backbone, CHECKED_WEIGHTS);
    batch.vision_depth = backbone->vision ? checked_layers(backbone->vision, CHECKED_VISION_WEIGHTS) : 0;
    return sample_batch_open(samples, batch, (SampleChoice){texts, backbone->vision ? 2 : 1, .picture_count = 1},
                             error) &&
           sample_batch_answer(samples, (Progress){0}, error);
}

bool device_check(const Model *model, const char *isa, Error *error)
{
    Backend *cpu = cpu_driver.open(&(BackendOptions){"cpu", isa, true, model->pool}, &model->package.backbone, error);
    if (!cpu)
        return false;
    SampleBatch wanted = {0};
    SampleBatch found = {0};
    bool ok = samples_answer_on(model->backend, model, &found, error) &&
              samples_answer_on(cpu, model, &wanted, error) && answers_compare(&wanted, &found, error);
    sample_batch_close(&wanted);
    sample_batch_close(&found);
    cpu->close(cpu);
    return ok;
}
