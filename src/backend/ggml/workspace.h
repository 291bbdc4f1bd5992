/* The tensors and graphs of one shape. Small ones are kept, so that a later pass finds the same graph at the same
 * addresses, which is what ggml needs to replay it. */
#ifndef DECISOR_BACKEND_GGML_WORKSPACE_H
#define DECISOR_BACKEND_GGML_WORKSPACE_H

#include <ggml-alloc.h>

#include "backend/ggml/device.h"
#include "backend/ggml/nodes.h"

typedef struct {
    struct ggml_cgraph *nodes;
    bool is_placed;
} Graph;

typedef struct Workspace {
    struct Workspace *next;
    PassShape shape;
    Arena arena;
    PassInputs inputs;
    PassTensors tensors;
    TensorGroup fixed, temporary;
    ggml_gallocr_t allocator; /* of the temporary tensors */
    bool is_reusable;
    Graph *graphs;
    size_t graph_count;
} Workspace;

/* Give `*workspace` back even after a failure; NULL is harmless. */
bool workspace_take(Device *device, const PassShape *shape, Workspace **workspace, Error *error);
void workspace_give_back(Device *device, Workspace *workspace);

bool workspace_run(const Device *device, Workspace *workspace, size_t graph, Error *error);

/* Frees those that are kept. */
void workspaces_drop(Device *device);

#endif
