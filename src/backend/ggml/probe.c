#include "backend/ggml/probe.h"

#include <math.h>
#include <stdlib.h>

#include "backend/ggml/tensors.h"

/* Large enough for the kernels that a model's products get. */
enum { SIDE = 256 };
enum { F32_BITS = 23, F16_BITS = 10, BF16_BITS = 7, LARGE_ROW = F32_BITS + 1 };

/* Row 0 holds 1, row n holds 1 + 2^-n, and the next a number beyond F16's range. */
static float row_value(size_t row)
{
    return row == 0 ? 1 : row == LARGE_ROW ? 0x1p20F : 1 + ldexpf(1, -(int)row);
}

static bool product_read(const Queue *queue, const float *product, Precision *precision, Error *error)
{
    size_t kept = 0; /* rows that came through whole, as the left operand and as the right */
    while (kept <= F32_BITS && product[kept] == row_value(kept) && product[kept * SIDE] == row_value(kept))
        kept++;
    bool is_wide =
        product[LARGE_ROW] == row_value(LARGE_ROW) && product[(size_t)LARGE_ROW * SIDE] == row_value(LARGE_ROW);
    Precision middle = is_wide ? PRECISION_TF32 : PRECISION_F16;
    *precision = kept > F32_BITS ? PRECISION_F32 : kept > F16_BITS ? middle : PRECISION_BF16;
    return kept > BF16_BITS || fail(error, DECISOR_ERROR_UNAVAILABLE,
                                    "%s (%s) is refused, because it multiplies wrongly; try another driver, or "
                                    "--device cpu",
                                    queue->facts.name, queue->facts.description);
}

static bool product_make(const Queue *queue, TensorGroup *group, float *values, Error *error)
{
    Node *matrix = tensor_group_add(group, GGML_TYPE_F32, SIDE, SIDE);
    Node *product = ggml_mul_mat(group->context, matrix, matrix);
    ggml_prec_set_acc(product, GGML_PREC_F32);
    struct ggml_cgraph *graph = ggml_new_graph_custom(group->context, 2, false);
    ggml_build_forward_expand(graph, product);
    if (!tensor_group_allocate(group, queue, "hold this model's weights", error))
        return false;
    for (size_t row = 0; row <= LARGE_ROW; row++)
        values[row * SIDE] = row_value(row);
    ggml_backend_tensor_set(matrix, values, 0, ggml_nbytes(matrix));
    if (!queue_compute(queue, graph, error))
        return false;
    ggml_backend_tensor_get(product, values, 0, ggml_nbytes(product));
    return true;
}

bool probe_float_precision(const Queue *queue, Precision *precision, Error *error)
{
    TensorGroup group = {0};
    float *values = calloc((size_t)SIDE * SIDE, sizeof *values);
    bool ok = (values || fail_memory(error)) &&
              tensor_group_open(&group, 2, ggml_graph_overhead_custom(2, false), error) &&
              product_make(queue, &group, values, error) && product_read(queue, values, precision, error);
    tensor_group_close(&group, queue);
    free(values);
    return ok;
}
