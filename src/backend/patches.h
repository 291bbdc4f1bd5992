/* What the vision tower starts from. Patches are in the order in which they merge: square by square. */
#ifndef DECISOR_BACKEND_PATCHES_H
#define DECISOR_BACKEND_PATCHES_H

#include "backend/backend.h"

typedef struct {
    uint32_t row, column;
} PatchPlace;

static inline size_t patches_in(const VisionInput *picture)
{
    return picture->width / PATCH_SIDE * (picture->height / PATCH_SIDE);
}

/* Gives a patch's [PATCH_VALUES] pixels, and its [hidden] share of the learned positions. */
PatchPlace patch_read(const Backbone *vision, const VisionInput *picture, size_t patch, float *pixels, float *position);

#endif
