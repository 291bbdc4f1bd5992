/* Preloaded, this makes ggml's CPU device misbehave as FAULT says, and counts the graphs that are built. */
#include <dlfcn.h>
#include <ggml-backend.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool fault_is(const char *name)
{
    const char *fault = getenv("FAULT");
    return fault && strcmp(fault, name) == 0;
}

/* A fault that lasts while this file exists. */
static bool is_broken_now(void)
{
    const char *path = getenv("FAULT_WHILE");
    return path && access(path, F_OK) == 0;
}

#define ORIGINAL(name)                       \
    __typeof__(name) *original = NULL;       \
    void *address = dlsym(RTLD_NEXT, #name); \
    memcpy((void *)&original, (const void *)&address, sizeof address)

void ggml_backend_dev_memory(ggml_backend_dev_t device, size_t *free, size_t *total)
{
    ORIGINAL(ggml_backend_dev_memory);
    original(device, free, total);
    if (fault_is("full") && is_broken_now())
        *free = 1000;
}

bool ggml_backend_dev_supports_op(ggml_backend_dev_t device, const struct ggml_tensor *op)
{
    ORIGINAL(ggml_backend_dev_supports_op);
    if (fault_is("plain") &&
        (op->op == GGML_OP_FLASH_ATTN_EXT || (op->op == GGML_OP_MUL_MAT && op->src[0]->type == GGML_TYPE_BF16)))
        return false;
    return !(fault_is("no-rope") && op->op == GGML_OP_ROPE) && original(device, op);
}

struct ggml_tensor *ggml_swiglu_split(struct ggml_context *ctx, struct ggml_tensor *a, struct ggml_tensor *b)
{
    ORIGINAL(ggml_swiglu_split);
    return fault_is("wrong") ? ggml_reglu_split(ctx, a, b) : original(ctx, a, b);
}

struct ggml_tensor *ggml_gelu_erf(struct ggml_context *ctx, struct ggml_tensor *a)
{
    ORIGINAL(ggml_gelu_erf);
    return fault_is("blind") ? ggml_scale(ctx, a, 0) : original(ctx, a);
}

enum ggml_status ggml_backend_graph_compute(ggml_backend_t backend, struct ggml_cgraph *cgraph)
{
    ORIGINAL(ggml_backend_graph_compute);
    return fault_is("lost") && is_broken_now() ? GGML_STATUS_FAILED : original(backend, cgraph);
}

struct ggml_cgraph *ggml_new_graph_custom(struct ggml_context *ctx, size_t size, bool grads)
{
    ORIGINAL(ggml_new_graph_custom);
    const char *path = getenv("GRAPH_LOG");
    FILE *log = path ? fopen(path, "a") : NULL;
    if (log) {
        (void)fputc('.', log);
        (void)fclose(log);
    }
    return original(ctx, size, grads);
}
