/* Preloaded, this makes ggml's CPU device misbehave as FAULT says. */
#include <unistd.h>

#include "preload.h"

/* Of libggml-base and of the C++ library, which their headers do not declare for C. */
void ggml_log_internal(enum ggml_log_level level, const char *format, ...);
void runtime_error_throw(const char *message) __asm__("_ZSt21__throw_runtime_errorPKc");

static bool fault_is(const char *name)
{
    return setting_is("FAULT", name);
}

/* A fault that lasts while this file exists. */
static bool is_broken_now(void)
{
    const char *path = getenv("FAULT_WHILE");
    return path && access(path, F_OK) == 0;
}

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

/* Each back end has its way to fail. A lost device fails everything; a full one, all but the smallest graphs. */
enum ggml_status ggml_backend_graph_compute(ggml_backend_t backend, struct ggml_cgraph *cgraph)
{
    ORIGINAL(ggml_backend_graph_compute);
    if (!is_broken_now())
        return original(backend, cgraph);
    if (fault_is("cuda-lost") || (fault_is("cuda-full") && ggml_graph_n_nodes(cgraph) > 1)) {
        ggml_log_internal(GGML_LOG_LEVEL_ERROR, "CUDA error: %s\n",
                          fault_is("cuda-lost") ? "unspecified launch failure" : "out of memory");
        GGML_ABORT("CUDA error");
    }
    if (fault_is("vulkan-lost"))
        runtime_error_throw("vk::Queue::submit: ErrorDeviceLost");
    if (fault_is("metal-timeout") && ggml_graph_n_nodes(cgraph) > 1) {
        ggml_log_internal(GGML_LOG_LEVEL_ERROR, "error: Caused GPU Timeout Error\n");
        return GGML_STATUS_SUCCESS;
    }
    return fault_is("status") ? GGML_STATUS_FAILED : original(backend, cgraph);
}
