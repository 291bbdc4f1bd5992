#include "quantizer/quantizer.h"

#include <stdio.h>

static size_t scratch_lay_out(Quantizer *quantizer)
{
    size_t values = round_up(quantizer->scheme.widest, CHUNK) * PANEL;
    Layout layout = {quantizer->scratch.data, 0};
    for (ThreadScratch *scratch = quantizer->threads; scratch < quantizer->threads + pool_threads(quantizer->pool);
         scratch++) {
        scratch->weights = layout_array(&layout, float, values);
        scratch->errors = layout_array(&layout, float, values);
        scratch->levels = layout_array(&layout, uint8_t, values);
        scratch->grids = layout_array(&layout, Grid, quantizer->scheme.widest / quantizer->scheme.group);
    }
    return layout.size;
}

bool quantizer_open(Quantizer *quantizer, const Package *package, const char *isa, Pool *pool, const Staging *staging,
                    Error *error)
{
    quantizer->pool = pool;
    quantizer->threads = arena_array(&quantizer->arena, ThreadScratch, pool_threads(pool));
    if (!quantizer->threads)
        return fail_memory(error);
    if (!scheme_make(&quantizer->scheme, package, &quantizer->arena, error) ||
        !kernels_choose(&quantizer->kernels, isa, error) ||
        !region_allocate(&quantizer->scratch, scratch_lay_out(quantizer), "quantize this model", error))
        return false;
    scratch_lay_out(quantizer);
    return shards_open(&quantizer->shards, &package->tensors, &quantizer->scheme, staging, error);
}

void quantizer_close(Quantizer *quantizer)
{
    shards_close(&quantizer->shards);
    region_free(&quantizer->scratch);
    arena_free(&quantizer->arena);
}

bool watch_report(ProgressWatch watch, const char *item, double share, Error *error)
{
    enum { STEPS = 1000 };
    progress_report(watch.progress, "quantize", item, (uint64_t)(share * STEPS), STEPS);
    return !watch.is_cancelled || !atomic_load(watch.is_cancelled) ||
           fail(error, DECISOR_ERROR_CANCELLED, "interrupted; nothing was written");
}

bool watch_report_layer(ProgressWatch watch, size_t layer, size_t layer_count, double share, Error *error)
{
    char item[64];
    (void)snprintf(item, sizeof item, "layer %zu of %zu", layer + 1, layer_count);
    return watch_report(watch, item, share, error);
}
