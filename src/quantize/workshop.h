/* What the steps of quantizing share: the scheme, the files, the threads and their scratch. */
#ifndef DECISOR_QUANTIZE_WORKSHOP_H
#define DECISOR_QUANTIZE_WORKSHOP_H

#include <stdatomic.h>

#include "quantize/gram.h"
#include "quantize/grid.h"
#include "quantize/shards.h"

/* One thread's. */
typedef struct {
    float *weights, *errors; /* panels */
    uint8_t *levels;         /* a panel, from 0 to 15 */
    Grid *grids;             /* one per group */
} Desk;

/* Starts zeroed. */
typedef struct {
    Scheme scheme;
    Shards shards;
    Pool *pool;
    Kernels kernels;
    Desk *desks;
    Region scratch;
    Arena arena;
} Workshop;

bool workshop_open(Workshop *workshop, const Package *package, const char *isa, Pool *pool, const Staging *staging,
                   Error *error);
void workshop_close(Workshop *workshop);

/* Where long work says how far it is, and learns that it should stop. */
typedef struct {
    Progress progress;
    const atomic_bool *is_cancelled; /* or NULL */
} Watch;

/* Reports the stage "quantize". Fails when the work is cancelled. */
bool watch_report(Watch watch, const char *item, double share, Error *error);
bool watch_report_layer(Watch watch, size_t layer, size_t layer_count, double share, Error *error);

/* scaling.c */

/* Chooses a scale for each of the site's inputs: its columns are to be multiplied by it, and the input divided. */
bool scales_search(const Workshop *workshop, const SiteTensors *site, const Gram *gram, float *scales, Error *error);

/* Writes the site's norm divided by the scales, and its float matrices multiplied. The norm is rounded as it is stored,
 * so the scales are changed to what exactly undoes that. */
bool scales_fold(const Workshop *workshop, const SiteTensors *site, float *scales, Error *error);

/* rounding.c */

/* Without a Gram matrix, rounding is plain and nothing else counts. */
typedef struct {
    const Gram *gram;           /* factored, of the unscaled input */
    const float *column_scales; /* [inputs] */
    const float *row_divisors;  /* [outputs], or NULL */
} Treatment;

/* Quantizes a matrix, and writes it. */
bool matrix_round(const Workshop *workshop, const Tensor *matrix, Treatment treatment, Error *error);

/* awq.c */

/* Quantizes and writes every layer, as the plan's tokens pass through the model. */
bool awq_run(const Workshop *workshop, Backend *backend, const Plan *plan, Watch watch, Error *error);

#endif
