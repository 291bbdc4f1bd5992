/* A pass on a device: a step for each picture, and then one for each of the frame's graphs. */
#include <stdlib.h>

#include "backend/ggml/device.h"

struct Pass {
    Device *device;
    Arena arena;
    Arrangement arrangement;
    Frame *frame;
    float *embedded; /* [token_count][hidden] */
    float *hidden;
    size_t steps; /* taken */
};

static bool text_embed(Pass *pass, const Plan *plan, Error *error)
{
    const Backbone *backbone = pass->device->text.backbone;
    pass->embedded = arena_allocate(&pass->arena, plan->token_count, backbone->hidden * sizeof(float));
    if (!pass->embedded)
        return fail_memory(error);
    for (size_t t = 0; t < plan->token_count; t++)
        if (token_role(plan->tokens[t]) != ROLE_MEDIA &&
            !tensor_read(backbone->embeddings, token_id(plan->tokens[t]) * backbone->hidden, backbone->hidden,
                         pass->embedded + t * backbone->hidden, error))
            return false;
    return true;
}

Pass *device_pass_begin(Backend *backend, const Plan *plan, Precision precision, float *hidden, Error *error)
{
    (void)precision;
    Pass *pass = malloc(sizeof *pass);
    if (!pass) {
        (void)fail_memory(error);
        return NULL;
    }
    *pass = (Pass){.device = (Device *)backend, .hidden = hidden};
    if (plan_arrange(&pass->arrangement, pass->device, plan, &pass->arena, error) && text_embed(pass, plan, error) &&
        (pass->frame = frame_take(pass->device, &pass->arrangement.shape, error)) &&
        inputs_send(pass->frame, &pass->arrangement, error))
        return pass;
    device_pass_end(pass);
    return NULL;
}

static void embeddings_send(const Pass *pass)
{
    const Plan *plan = pass->arrangement.plan;
    size_t width = pass->device->text.backbone->hidden;
    for (size_t t = 0; plan->places && t < plan->token_count; t++)
        if (plan->places[t].embedding)
            memcpy(pass->embedded + t * width, plan->places[t].embedding, width * sizeof(float));
    ggml_backend_tensor_set(pass->frame->residual, pass->embedded, 0, plan->token_count * width * sizeof(float));
}

/* A frame with prefixes has a graph a layer. */
static bool layers_step(const Pass *pass, size_t graph, Error *error)
{
    Frame *frame = pass->frame;
    if (graph == 0)
        embeddings_send(pass);
    prefixes_send(pass->device, frame, &pass->arrangement, graph);
    if (!frame_run(pass->device, frame, graph, error))
        return false;
    prefixes_fetch(pass->device, frame, &pass->arrangement, graph);
    if (graph + 1 == frame->graph_count)
        ggml_backend_tensor_get(frame->output, pass->hidden, 0,
                                pass->arrangement.plan->read_count * frame->output->nb[1]);
    return true;
}

double device_pass_step(Pass *pass)
{
    const Plan *plan = pass->arrangement.plan;
    Error *error = &pass->device->interface.failure;
    size_t step = pass->steps++;
    bool ok = step < plan->picture_count ? tower_run(pass->device, &plan->pictures[step], error)
                                         : layers_step(pass, step - plan->picture_count, error);
    return ok ? (double)pass->steps / (double)(plan->picture_count + pass->frame->graph_count) : PASS_FAILED;
}

void device_pass_end(Pass *pass)
{
    frame_give_back(pass->device, pass->frame);
    arena_free(&pass->arena);
    free(pass);
}
