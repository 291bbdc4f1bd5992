/* A loaded model: its package, its family, the backend that runs it, and the scheduler that feeds the backend. */
#ifndef DECISOR_ENGINE_MODEL_H
#define DECISOR_ENGINE_MODEL_H

#include <sys/types.h>

#include "base/derived.h"
#include "engine/plan.h"
#include "family/family.h"
#include "protocol/calibration.h"
#include "protocol/response.h"

/* What every integer pass's row starts from. Its first tokens carry huge activations and are attended to by all others,
 * so they are computed once, in FP32, and kept with the packed weights. */
typedef struct {
    const Token *tokens;
    size_t count;  /* 0 when the family has no lead */
    Prefix prefix; /* empty until the weights are packed */
} Lead;

typedef struct decisor_model {
    Arena arena;
    const char *folder, *repository, *revision; /* the last two are NULL for a plain folder */
    Package package;
    Derived tokenizer_tables;
    Family family;
    Confidence confidence;
    size_t max_request_tokens;
    bool shares;
    bool averages_orders;
    MediaOptions media_options;

    /* With weights: */
    Digest weights_digest;
    const Calibration *calibration; /* or NULL */
    Pool *pool;
    Backend *backend;
    Precision precision;
    Derived packed;
    Lead lead;
    Precision packed_precision; /* PRECISION_F32 when nothing was packed */
    double gap;                 /* of that from f32, on the built-in questions */
    double recheck_margin;
    const char *packing_warning; /* why the packed weights could not be kept, or NULL */
    struct Scheduler *scheduler;
    pid_t process; /* that has the threads */
} Model;

const char *model_default_name(void);

/* `options` is complete: see options_read(). */
bool model_resolve(const char *name, const decisor_options *options, char **folder, Error *error);
Model *model_open(const char *name, const decisor_options *options, Error *error);
void model_close(Model *model);

/* Loads or makes the packed weights and the lead, and sets `packed_precision` and `gap`. */
bool model_pack(Model *model, Precision wanted, Progress progress, Error *error);

/* For options that name a device: whether it is there; and giving the model its backend and precision. */
bool device_require(const decisor_options *options, Error *error);
bool model_move_to_device(Model *model, const decisor_options *options, Error *error);

bool model_is_calibrated(const Model *model);
bool model_reads(const Model *model, bool is_video);
void model_describe(const Model *model, Buffer *output);
const char *precision_name(Precision precision);

/* A mean gap from f32 beyond which `auto` does not use q8. */
extern const double q8_gap_limit;

/* Copies a caller's options, of whichever release, checks them, and fills in the defaults. The CPU's `device` is NULL.
 */
bool options_read(const decisor_options *given, decisor_options *options, Error *error);

/* Copies a struct that starts with its size. Fields that the caller lacks are zero; unknown ones must be zero. */
bool sized_struct_read(const void *given, void *copy, size_t size, const char *name, Error *error);

#endif
