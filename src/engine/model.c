/* From a model's name to a model that is ready to answer. */
#include "engine/model.h"

#include <stdlib.h>
#include <unistd.h>

#include "engine/scheduler.h"
#include "hub/hub.h"

const char *precision_name(Precision precision)
{
    static const char *const names[] = {[PRECISION_F32] = "f32",   [PRECISION_Q8] = "q8",   [PRECISION_Q4] = "q4",
                                        [PRECISION_BF16] = "bf16", [PRECISION_F16] = "f16", [PRECISION_TF32] = "tf32"};
    return names[precision];
}

const char *model_default_name(void)
{
    const char *chosen = getenv("DECISOR_MODEL");
    return chosen && *chosen ? chosen : "kai";
}

bool model_is_calibrated(const Model *model)
{
    return model->family.kind->is_calibrated || model->calibration;
}

bool model_reads(const Model *model, bool is_video)
{
    return model->family.reads_media && model->package.backbone.tower && media_is_supported(is_video);
}

/* What a model is being read from. */
typedef struct {
    HubOptions options;
    const char *name;
    HubSnapshot *own;  /* NULL for a plain folder */
    HubSnapshot *base; /* of an adapter package; else NULL */
} Origin;

static bool snapshot_fetch(void *snapshot, const char *name, bool required, Error *error)
{
    return hub_fetch(snapshot, name, required, error);
}

static PackageSource snapshot_source(const Origin *origin, HubSnapshot *snapshot)
{
    return (PackageSource){.folder = snapshot ? hub_folder(snapshot) : origin->name,
                           .pull_name = snapshot ? origin->name : NULL,
                           .fetch = snapshot ? snapshot_fetch : NULL,
                           .fetch_context = snapshot,
                           .rehash = origin->options.verify,
                           .progress = origin->options.progress};
}

static bool base_open(void *context, const char *name, PackageSource *source, Error *error)
{
    Origin *origin = context;
    origin->base = hub_open(name, origin->options, error);
    *source = snapshot_source(origin, origin->base);
    return origin->base != NULL;
}

static bool source_open(Origin *origin, PackageSource *source, Error *error)
{
    const char *name = origin->name;
    if (!folder_exists(name)) {
        if (file_exists(name))
            return fail(error, DECISOR_ERROR_ARGUMENT, "%s is a file; name the model's folder, which holds config.json",
                        name);
        if (name[0] == '/' || name[0] == '.' || name[0] == '~')
            return fail(error, DECISOR_ERROR_ARGUMENT, "%s: no such folder", name);
        if (!(origin->own = hub_open(name, origin->options, error)))
            return false;
    }
    const KnownModel *pin = origin->own ? hub_pin(origin->own) : NULL;
    *source = snapshot_source(origin, origin->own);
    source->manifest_sha256 = pin ? pin->manifest_sha256 : NULL;
    source->open_base = base_open;
    source->base_context = origin;
    return true;
}

static bool tokenizer_tables_make(Model *model, Digest key, Error *error)
{
    Arena arena = {0};
    Buffer tables = {0};
    const Json *config = file_parse(model->package.tokenizer_config, &arena, error);
    const Json *definition = config ? file_parse(model->package.tokenizer, &arena, error) : NULL;
    bool ok = definition && tokenizer_compile(definition, config, &tables, error) &&
              derived_keep(&model->tokenizer_tables, "tokenizers", key, buffer_text(&tables), error);
    buffer_free(&tables);
    arena_free(&arena);
    return ok;
}

static bool family_load(Model *model, Error *error)
{
    Digest sources[3] = {
        model->package.tokenizer->digest, model->package.tokenizer_config->digest, {{TOKENIZER_TABLES_VERSION}}};
    Digest key = sha256_of(sources, sizeof sources);
    Tokenizer tokenizer;
    return (derived_load(&model->tokenizer_tables, "tokenizers", key, NULL) ||
            tokenizer_tables_make(model, key, error)) &&
           tokenizer_open(&tokenizer, model->tokenizer_tables.content, error) &&
           family_open(&model->family, &model->package, tokenizer, error);
}

static bool origin_keep(Model *model, const char *folder, const HubSnapshot *snapshot, Error *error)
{
    model->folder = arena_copy(&model->arena, text_of(folder));
    if (snapshot) {
        model->repository = arena_copy(&model->arena, text_of(hub_repository(snapshot)));
        model->revision = arena_copy(&model->arena, text_of(hub_commit(snapshot)));
    }
    return !model->arena.failed || fail_memory(error);
}

/* Reads the settings and the tokenizer, and hands the package to `take_weights` unless they are not wanted. */
static Model *model_read(const char *name, const decisor_options *options, bool (*take_weights)(Package *, Error *),
                         Error *error)
{
    Model *model = calloc(1, sizeof *model);
    if (!model) {
        (void)fail_memory(error);
        return NULL;
    }
    model->confidence = strcmp(options->confidence, "entropy") == 0 ? CONFIDENCE_ENTROPY : CONFIDENCE_TYPESAFE;
    model->max_request_tokens = options->max_queue_tokens < SIZE_MAX ? (size_t)options->max_queue_tokens : SIZE_MAX;
    model->shares = !(options->flags & DECISOR_NO_SHARE);
    model->averages_orders = options->flags & DECISOR_AVERAGE_ORDERS;
    model->media_options = (MediaOptions){options->max_pixels < SIZE_MAX ? (size_t)options->max_pixels : SIZE_MAX,
                                          options->flags & DECISOR_RAW_INPUT, options->flags & DECISOR_UPRIGHT};
    model->recheck_margin = options->recheck_margin;
    model->process = getpid();
    PackageSource source;
    Origin origin = {.name = name ? name : model_default_name(),
                     .options = {.offline = options->flags & DECISOR_OFFLINE,
                                 .update = options->flags & DECISOR_UPDATE,
                                 .verify = options->flags & DECISOR_VERIFY,
                                 .progress = {options->progress, options->progress_context}}};
    bool ok = source_open(&origin, &source, error) && origin_keep(model, source.folder, origin.own, error) &&
              package_open(&model->package, source, error) && family_load(model, error) &&
              (options->flags & DECISOR_NO_WEIGHTS || take_weights(&model->package, error)) &&
              (!origin.base || hub_finish(origin.base, error)) && (!origin.own || hub_finish(origin.own, error));
    model->family.parses_control_tokens = options->flags & DECISOR_RAW_INPUT;
    hub_close(origin.base);
    hub_close(origin.own);
    model->package.files.source = model->package.outer_files.source = (PackageSource){0};
    if (ok)
        return model;
    model_close(model);
    return NULL;
}

bool model_resolve(const char *name, const decisor_options *options, char **folder, Error *error)
{
    Model *model = model_read(name, options, package_fetch_weights, error);
    if (!model)
        return false;
    *folder = strdup(model->folder);
    model_close(model);
    return *folder || fail_memory(error);
}

static bool precision_choose(Model *model, const decisor_options *options, Error *error)
{
    if (strcmp(options->precision, "f32") == 0)
        return true;
    Precision wanted = strcmp(options->precision, "q4") == 0 ? PRECISION_Q4 : PRECISION_Q8;
    if (!model_pack(model, wanted, (Progress){options->progress, options->progress_context}, error))
        return false;
    if (strcmp(options->precision, "auto") != 0 || model->backend->has_published_integers || model->gap <= q8_gap_limit)
        model->precision = model->packed_precision;
    else
        derived_free(&model->packed);
    return true;
}

static bool calibration_load(Model *model, const char *path, Error *error)
{
    model->weights_digest = package_weights_digest(&model->package);
    if (!path)
        return true;
    Calibration *calibration = arena_array(&model->arena, Calibration, 1);
    model->calibration = calibration;
    CalibrationOwner owner = {model->package.name, model->weights_digest.hex};
    return calibration ? calibration_read(calibration, path, owner, error) : fail_memory(error);
}

static bool backend_start(Model *model, const decisor_options *options, Error *error)
{
    if (options->device)
        return model_move_to_device(model, options, error);
    model->backend = cpu_backend_open(&model->package.backbone, options->isa, model->pool, error);
    return model->backend && precision_choose(model, options, error);
}

Model *model_open(const char *name, const decisor_options *options, Error *error)
{
    if (options->device && !(options->flags & DECISOR_NO_WEIGHTS) && !device_require(options, error))
        return NULL;
    Model *model = model_read(name, options, package_load_weights, error);
    if (!model || options->flags & DECISOR_NO_WEIGHTS)
        return model;
    if (model->family.kind->load_weights(&model->family, error) &&
        calibration_load(model, options->calibration, error) && (model->pool = pool_create(options->threads, error)) &&
        backend_start(model, options, error) && (model->scheduler = scheduler_start(model, options, error)))
        return model;
    model_close(model);
    return NULL;
}

void model_close(Model *model)
{
    if (!model)
        return;
    scheduler_stop(model->scheduler);
    if (model->backend)
        model->backend->close(model->backend);
    pool_free(model->pool);
    derived_free(&model->packed);
    derived_free(&model->tokenizer_tables);
    package_close(&model->package);
    arena_free(&model->arena);
    free(model);
}
