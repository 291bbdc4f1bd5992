/* Makes a model's integer form once, measures it against f32, and keeps both the form and the measurement. */
#include "engine/sample_round.h"

/* About twice what the authors' own GPU runtime differs from their CPU one. */
const double q8_gap_limit = 0.02;

static const SampleChoice fitting = {fitting_samples, SAMPLE_COUNT, .picture_count = 2};
static const SampleChoice checking = {checking_samples, SAMPLE_COUNT, .picture_count = 2, .seed = 2 * SAMPLE_COUNT};

/* The packed block is the gap, the lead's state, and then the backend's weights. */
enum { LEAD_OFFSET = 64 };

static size_t weights_offset(const Model *model)
{
    const Backend *backend = model->backend;
    return LEAD_OFFSET + round_up(backend->state_bytes(backend, model->packed_precision, model->lead.count), 64);
}

static size_t packed_bytes(const Model *model)
{
    return weights_offset(model) + model->backend->packed_bytes(model->backend);
}

static double mean_gap(const Samples *exact, const Samples *rounded)
{
    double sum = 0;
    for (size_t i = 0; i < exact->job.row_count; i++)
        sum += samples_gap(exact, rounded, i);
    return sum / (double)exact->job.row_count;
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
    bool ok = samples_open(&samples, model, fitting, model->packed_precision, error) &&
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
    bool ok = samples_open(&exact, model, checking, PRECISION_F32, error) && samples_answer(&exact, progress, error) &&
              weights_pack(model, packed, progress, error) &&
              samples_open(&rounded, model, checking, model->packed_precision, error) &&
              samples_answer(&rounded, (Progress){0}, error);
    model->gap = ok ? mean_gap(&exact, &rounded) : 0;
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
