/* What the steps of quantizing share: the scheme, the files, the threads and their scratch. */
#ifndef DECISOR_QUANTIZER_QUANTIZER_H
#define DECISOR_QUANTIZER_QUANTIZER_H

#include <stdatomic.h>

#include "quantizer/gram.h"
#include "quantizer/grid.h"
#include "quantizer/shards.h"

/* One thread's. */
typedef struct {
    float *weights, *errors; /* panels */
    uint8_t *levels;         /* a panel, from 0 to 15 */
    Grid *grids;             /* one per group */
} ThreadScratch;

/* Starts zeroed. */
typedef struct {
    Scheme scheme;
    Shards shards;
    Pool *pool;
    Kernels kernels;
    ThreadScratch *threads;
    Region scratch;
    Arena arena;
} Quantizer;

bool quantizer_open(Quantizer *quantizer, const Package *package, const char *isa, Pool *pool, const Staging *staging,
                    Error *error);
void quantizer_close(Quantizer *quantizer);

/* Where long work says how far it is, and learns that it should stop. */
typedef struct {
    Progress progress;
    const atomic_bool *is_cancelled; /* or NULL */
} ProgressWatch;

/* Reports the stage "quantize". Fails when the work is cancelled. */
bool watch_report(ProgressWatch watch, const char *item, double share, Error *error);
bool watch_report_layer(ProgressWatch watch, size_t layer, size_t layer_count, double share, Error *error);

#endif
