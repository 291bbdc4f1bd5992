#include "quantize/workshop.h"

#include <stdio.h>

static size_t desks_lay_out(Workshop *workshop)
{
    size_t values = round_up(workshop->scheme.widest, CHUNK) * PANEL;
    Layout layout = {workshop->scratch.data, 0};
    for (Desk *desk = workshop->desks; desk < workshop->desks + pool_threads(workshop->pool); desk++) {
        desk->weights = layout_array(&layout, float, values);
        desk->errors = layout_array(&layout, float, values);
        desk->levels = layout_array(&layout, uint8_t, values);
        desk->grids = layout_array(&layout, Grid, workshop->scheme.widest / workshop->scheme.group);
    }
    return layout.size;
}

bool workshop_open(Workshop *workshop, const Package *package, const char *isa, Pool *pool, const Staging *staging,
                   Error *error)
{
    workshop->pool = pool;
    workshop->desks = arena_array(&workshop->arena, Desk, pool_threads(pool));
    if (!workshop->desks)
        return fail_memory(error);
    if (!scheme_make(&workshop->scheme, package, &workshop->arena, error) ||
        !kernels_choose(&workshop->kernels, isa, error) ||
        !region_allocate(&workshop->scratch, desks_lay_out(workshop), "quantize this model", error))
        return false;
    desks_lay_out(workshop);
    return shards_open(&workshop->shards, &package->tensors, &workshop->scheme, staging, error);
}

void workshop_close(Workshop *workshop)
{
    shards_close(&workshop->shards);
    region_free(&workshop->scratch);
    arena_free(&workshop->arena);
}

bool watch_report(Watch watch, const char *item, double share, Error *error)
{
    enum { STEPS = 1000 };
    progress_report(watch.progress, "quantize", item, (uint64_t)(share * STEPS), STEPS);
    return !watch.is_cancelled || !atomic_load(watch.is_cancelled) ||
           fail(error, DECISOR_ERROR_CANCELLED, "interrupted; nothing was written");
}

bool watch_report_layer(Watch watch, size_t layer, size_t layer_count, double share, Error *error)
{
    char item[64];
    (void)snprintf(item, sizeof item, "layer %zu of %zu", layer + 1, layer_count);
    return watch_report(watch, item, share, error);
}
