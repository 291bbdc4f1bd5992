/* Makes a model's integer form once, measures it against f32, and keeps both the form and the measurement. */
#include <math.h>

#include "engine/round.h"
#include "engine/samples.h"

/* About twice what the authors' own GPU runtime differs from their CPU one. */
const double q8_gap_limit = 0.02;

typedef struct {
    Request requests[SAMPLE_COUNT];
    Job job;
    Round round;
} Samples;

/* The packed block is the gap, the lead's state, and then the backend's weights. */
enum { LEAD_OFFSET = 64 };

static size_t weights_offset(const Model *model)
{
    const Backend *backend = model->backend;
    return LEAD_OFFSET + round_up(backend->prefix_bytes(backend, model->packed_precision, model->lead.count), 64);
}

static size_t packed_bytes(const Model *model)
{
    return weights_offset(model) + model->backend->packed_bytes(model->backend);
}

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

/* The result must not depend on the user's options, so the samples know no limits and are always one plan. With a
 * vision tower, the last two show a picture. */
static bool samples_open(Samples *samples, const Model *model, const char *const texts[SAMPLE_COUNT],
                         Precision precision, Error *error)
{
    *samples = (Samples){.round = {.model = model, .precision = precision}};
    bool has_pictures = model->family.reads_media && model->package.backbone.tower;
    for (uint32_t i = 0; i < SAMPLE_COUNT; i++) {
        Request *request = &samples->requests[i];
        uint32_t seed = i + (texts == fitting_samples ? 0 : 2 * SAMPLE_COUNT);
        if (!request_parse(request, text_of(texts[i]), error) ||
            (has_pictures && i + 2 >= SAMPLE_COUNT && !picture_attach(&samples->job, request, seed, error)))
            return false;
        request->long_context = true;
    }
    if (!job_prepare_within(&samples->job, model, samples->requests, SAMPLE_COUNT, (TokenBudget){SIZE_MAX, SIZE_MAX, 0},
                            error))
        return false;
    while (samples->job.next_row < samples->job.row_count && !samples->round.rows.failed)
        round_add(&samples->round, &samples->job);
    return true;
}

static void samples_close(Samples *samples)
{
    round_end(&samples->round);
    job_free(&samples->job);
    for (size_t i = 0; i < SAMPLE_COUNT; i++)
        request_free(&samples->requests[i]);
}

static bool samples_answer(Samples *samples, Progress progress, Error *error)
{
    enum { STEPS = 1000 };
    if (!round_begin(&samples->round, error))
        return false;
    for (bool is_finished = false; !is_finished;) {
        is_finished = round_step(&samples->round);
        progress_report(progress, "pack", "check", (uint64_t)(samples->round.done * STEPS), STEPS);
    }
    return true;
}

/* The mean, over the questions, of a question's largest difference in a probability. */
static double gap_between(const Job *exact, const Job *rounded)
{
    double sum = 0;
    for (size_t i = 0; i < exact->row_count; i++) {
        const Question *wanted = exact->rows[i].row->question;
        const Question *found = rounded->rows[i].row->question;
        double largest = wanted->fault.message || found->fault.message;
        for (size_t j = 0; largest < 1 && j < wanted->option_count; j++)
            largest = fmax(largest, fabs(wanted->probabilities[j] - found->probabilities[j]));
        sum += largest;
    }
    return sum / (double)exact->row_count;
}

static bool weights_pack(Model *model, char *packed, Progress progress, Error *error)
{
    Lead *lead = &model->lead;
    lead->prefix = (Prefix){lead->count, packed + LEAD_OFFSET};
    Run run = {
        .count = lead->count, .is_root = true, .resume_slot = NO_SLOT, .keep_slot = NO_SLOT, .save = &lead->prefix};
    Plan plan = {
        .tokens = lead->tokens, .token_count = run.count, .runs = &run, .run_count = 1, .longest_row = run.count};
    Samples samples;
    bool ok = samples_open(&samples, model, fitting_samples, model->packed_precision, error) &&
              round_plan(&samples.round, error) &&
              model->backend->pack(model->backend, &samples.round.plan, lead->count > 0 ? &plan : NULL,
                                   packed + weights_offset(model), progress, error);
    samples_close(&samples);
    return ok;
}

static bool weights_pack_and_check(Model *model, char *packed, Progress progress, Error *error)
{
    Samples exact = {0};
    Samples rounded = {0};
    bool ok = samples_open(&exact, model, checking_samples, PRECISION_F32, error) &&
              samples_answer(&exact, progress, error) && weights_pack(model, packed, progress, error) &&
              samples_open(&rounded, model, checking_samples, model->packed_precision, error) &&
              samples_answer(&rounded, (Progress){0}, error);
    model->gap = ok ? gap_between(&exact.job, &rounded.job) : 0;
    memcpy(packed, &model->gap, sizeof model->gap);
    samples_close(&exact);
    samples_close(&rounded);
    return ok;
}

static bool packed_make(Model *model, Digest key, Progress progress, Error *error)
{
    if (!derived_allocate(&model->packed, packed_bytes(model), "pack this model's weights", error))
        return false;
    bool shares = model->shares;
    model->shares = model->backend->is_frugal = true;
    bool ok = weights_pack_and_check(model, model->packed.region.data, progress, error);
    model->shares = shares;
    model->backend->is_frugal = false;
    package_release_weights(&model->package);
    Error warning;
    if (ok && !derived_store(&model->packed, "packed", key, model->pool, &warning)) {
        error_add_prefix(&warning, "the packed weights could not be kept, so every start packs them again");
        model->packing_warning = arena_copy(&model->arena, text_of(warning.message));
    }
    return ok;
}

static bool key_make(const Model *model, Digest *key, Error *error)
{
    Buffer text = {0};
    buffer_printf(&text, "%s %s %s %u %s", files_digest(&model->package.files).hex,
                  precision_name(model->packed_precision), model->backend->isa, model->backend->packer_version,
                  model->family.lead ? model->family.lead : "");
    for (size_t i = 0; i < SAMPLE_COUNT; i++)
        buffer_printf(&text, "%s%s", fitting_samples[i], checking_samples[i]);
    bool ok = buffer_check(&text, error);
    *key = sha256_of(buffer_text(&text).data, text.length);
    buffer_free(&text);
    return ok;
}

static bool lead_encode(Model *model, Error *error)
{
    TokenList ids = {0};
    bool ok = tokenizer_encode(&model->family.tokenizer, text_of(model->family.lead), &ids, error) &&
              (ids.count > 0 || fail(error, DECISOR_ERROR_MODEL, "tokenizer.json cannot spell the model's own prompt"));
    Token *tokens = ok ? arena_array(&model->arena, Token, ids.count) : NULL;
    if (tokens) {
        tokens_from_ids(tokens, ids.ids, ids.count);
        model->lead = (Lead){.tokens = tokens, .count = ids.count};
    }
    token_list_free(&ids);
    return ok && (tokens || fail_memory(error));
}

bool model_pack(Model *model, Precision wanted, Progress progress, Error *error)
{
    model->packed_precision = model->backend->choose_packing(model->backend, wanted);
    Digest key;
    if (!key_make(model, &key, error) || (model->family.lead && !lead_encode(model, error)))
        return false;
    if (!derived_load(&model->packed, "packed", key, model->pool) ||
        model->packed.content.length != packed_bytes(model)) {
        derived_free(&model->packed);
        if (!packed_make(model, key, progress, error))
            return false;
    }
    char *packed = (char *)model->packed.content.data;
    memcpy(&model->gap, packed, sizeof model->gap);
    model->lead.prefix = (Prefix){model->lead.count, packed + LEAD_OFFSET};
    model->backend->use_packed(model->backend, packed + weights_offset(model));
    return true;
}
