/* One picture through the vision tower, in one graph. */
#include "backend/ggml/device.h"
#include "backend/patches.h"

typedef struct {
    const Backbone *backbone;
    const TowerPicture *picture;
    float *pixels, *residual;
    int32_t *positions; /* [ROPE_AXES][patches]: rows and columns in turns */
} Patches;

static void patch_task(void *context, size_t patch, size_t thread)
{
    (void)thread;
    const Patches *patches = context;
    PatchPlace place = patch_read(patches->backbone, patches->picture, patch, patches->pixels + patch * PATCH_VALUES,
                                  patches->residual + patch * patches->backbone->hidden);
    for (size_t axis = 0; axis < ROPE_AXES; axis++)
        patches->positions[axis * patches_in(patches->picture) + patch] =
            (int32_t)(axis % 2 ? place.column : place.row);
}

static bool patches_send(const Device *device, const Frame *frame, const TowerPicture *picture, Arena *arena,
                         Error *error)
{
    Patches patches = {.backbone = device->tower.backbone, .picture = picture};
    patches.pixels = arena_allocate(arena, ggml_nbytes(frame->pixels), 1);
    patches.residual = arena_allocate(arena, ggml_nbytes(frame->residual), 1);
    patches.positions = arena_allocate(arena, ggml_nbytes(frame->positions), 1);
    if (arena->failed)
        return fail_memory(error);
    pool_run(device->pool, patches_in(picture), patch_task, &patches);
    ggml_backend_tensor_set(frame->pixels, patches.pixels, 0, ggml_nbytes(frame->pixels));
    ggml_backend_tensor_set(frame->residual, patches.residual, 0, ggml_nbytes(frame->residual));
    ggml_backend_tensor_set(frame->positions, patches.positions, 0, ggml_nbytes(frame->positions));
    return true;
}

bool tower_run(Device *device, const TowerPicture *picture, Error *error)
{
    Arena arena = {0};
    Shape shape;
    Frame *frame = NULL;
    bool ok = picture_arrange(&shape, device, patches_in(picture), &arena, error) &&
              (frame = frame_take(device, &shape, error)) && patches_send(device, frame, picture, &arena, error) &&
              frame_run(device, frame, 0, error);
    if (ok)
        ggml_backend_tensor_get(frame->output, picture->rows, 0, ggml_nbytes(frame->output));
    frame_give_back(device, frame);
    arena_free(&arena);
    return ok;
}
