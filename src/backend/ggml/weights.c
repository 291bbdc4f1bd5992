/* Sends a backbone to the device: all of its tensors are declared, so that their size is known, and then filled. The
 * embeddings stay behind, since a pass needs only a few of their rows. */
#include <math.h>

#include "backend/ggml/device.h"
#include "package/coding.h"

enum { TENSORS_PER_LAYER = 32 };

typedef struct {
    Node *node;
    const Tensor *matrix; /* or else: */
    const float *values;
} Parcel;

typedef struct {
    Device *device;
    Buffer parcels;
    size_t weights[PRECISION_F16 + 1]; /* held at each precision */
} Shipment;

static Node *vector_declare(Shipment *shipment, const float *values, size_t count)
{
    if (!values)
        return NULL;
    Node *node = ggml_new_tensor_1d(shipment->device->weights.context, GGML_TYPE_F32, extent(count));
    buffer_append(&shipment->parcels, &(Parcel){node, NULL, values}, sizeof(Parcel));
    return node;
}

static DeviceNorm norm_declare(Shipment *shipment, Norm norm, size_t width)
{
    DeviceNorm declared = {vector_declare(shipment, norm.weights, width), NULL};
    declared.biases = vector_declare(shipment, norm.biases, width);
    return declared;
}

static bool device_multiplies(const Device *device, enum ggml_type type, size_t outputs, size_t inputs)
{
    Store store;
    Error ignored;
    bool can = store_open(&store, 3, 0, &ignored);
    if (can) {
        Node *weights = ggml_new_tensor_2d(store.context, type, extent(inputs), extent(outputs));
        Node *rows = ggml_new_tensor_2d(store.context, GGML_TYPE_F32, extent(inputs), 64);
        can = ggml_backend_dev_supports_op(device->handle, ggml_mul_mat(store.context, weights, rows));
    }
    store_close(&store);
    return can;
}

static Precision precision_of_type(enum ggml_type type)
{
    if (ggml_is_quantized(type))
        return type == GGML_TYPE_Q8_0 ? PRECISION_Q8 : PRECISION_Q4;
    return type == GGML_TYPE_F16 ? PRECISION_F16 : type == GGML_TYPE_BF16 ? PRECISION_BF16 : PRECISION_F32;
}

static Matrix matrix_declare_as(Shipment *shipment, const Tensor *matrix, enum ggml_type type)
{
    size_t outputs = matrix->shape[0];
    Node *node = ggml_new_tensor_2d(shipment->device->weights.context, type, extent(matrix->elements / outputs),
                                    extent(size_max(outputs, LEAST_PRODUCT_ROWS)));
    buffer_append(&shipment->parcels, &(Parcel){node, matrix, NULL}, sizeof(Parcel));
    shipment->weights[precision_of_type(type)] += matrix->elements;
    return (Matrix){node, outputs, vector_declare(shipment, matrix->bias, outputs),
                    type == GGML_TYPE_NVFP4 ? 1 / matrix->coding->divisor : 1};
}

static Matrix matrix_declare(Shipment *shipment, const Tensor *matrix)
{
    if (!matrix)
        return (Matrix){0};
    if (shipment->device->is_exact)
        return matrix_declare_as(shipment, matrix, GGML_TYPE_F32);
    enum ggml_type types[TYPE_CHOICES];
    matrix_types(matrix, types);
    bool takes_first = device_multiplies(shipment->device, types[0], matrix->shape[0], matrix->shape[1]);
    return matrix_declare_as(shipment, matrix, types[!takes_first]);
}

static void attention_declare(Shipment *shipment, DeviceLayer *layer, const AttentionWeights *weights, size_t width)
{
    layer->query = matrix_declare(shipment, weights->query);
    layer->key = matrix_declare(shipment, weights->key);
    layer->value = matrix_declare(shipment, weights->value);
    layer->query_norm.weights = vector_declare(shipment, weights->query_norm, width);
    layer->key_norm.weights = vector_declare(shipment, weights->key_norm, width);
}

/* The two rates are tiny, and their errors compound, so they stay F32. */
static void delta_declare(Shipment *shipment, DeviceLayer *layer, const DeltaWeights *weights, const DeltaShape *shape)
{
    layer->mixed = matrix_declare(shipment, weights->mixed);
    layer->delta_gate = matrix_declare(shipment, weights->gate);
    layer->decay = matrix_declare_as(shipment, weights->decay, GGML_TYPE_F32);
    layer->strength = matrix_declare_as(shipment, weights->strength, GGML_TYPE_F32);
    for (size_t n = 0; n < CONVOLUTION_TAPS; n++)
        layer->taps[n] = vector_declare(shipment, weights->taps + n * shape->channels, shape->channels);
    float *rates = arena_array(&shipment->device->arena, float, shape->value_heads);
    for (size_t i = 0; rates && i < shape->value_heads; i++)
        rates[i] = -expf(weights->decay_log[i]);
    layer->decay_rate = vector_declare(shipment, rates, shape->value_heads);
    layer->decay_bias = vector_declare(shipment, weights->decay_bias, shape->value_heads);
    layer->delta_norm.weights = vector_declare(shipment, weights->norm, shape->value_width);
}

static void layers_declare(Shipment *shipment, Stack *stack)
{
    const Backbone *backbone = stack->backbone;
    stack->layer_count = backbone->layer_count;
    stack->layers = arena_array(&shipment->device->arena, DeviceLayer, backbone->layer_count);
    for (size_t i = 0; stack->layers && i < backbone->layer_count; i++) {
        const LayerWeights *weights = &backbone->layers[i];
        DeviceLayer *layer = &stack->layers[i];
        layer->mixer = weights->mixer;
        layer->mixer_norm = norm_declare(shipment, weights->mixer_norm, backbone->hidden);
        if (weights->mixer == MIXER_ATTENTION)
            attention_declare(shipment, layer, &weights->attention, backbone->head_width);
        else
            delta_declare(shipment, layer, &weights->delta, &backbone->delta);
        layer->mixer_output = matrix_declare(shipment, weights->mixer_output);
        layer->mlp_norm = norm_declare(shipment, weights->mlp_norm, backbone->hidden);
        layer->gate = matrix_declare(shipment, weights->gate);
        layer->up = matrix_declare(shipment, weights->up);
        layer->down = matrix_declare(shipment, weights->down);
    }
}

/* Pixels' detail is small beside their level, so the first matrix stays F32. */
static void tower_declare(Shipment *shipment, Stack *tower)
{
    const TowerEnds *ends = &tower->backbone->ends;
    layers_declare(shipment, tower);
    tower->patches = matrix_declare_as(shipment, ends->patches, GGML_TYPE_F32);
    tower->final_norm = norm_declare(shipment, ends->merger_norm, tower->backbone->hidden);
    tower->merger_in = matrix_declare(shipment, ends->merger_in);
    tower->merger_out = matrix_declare(shipment, ends->merger_out);
}

static Precision commonest_precision(const Shipment *shipment)
{
    size_t commonest = 0;
    for (size_t i = 1; i < COUNT_OF(shipment->weights); i++)
        if (shipment->weights[i] > shipment->weights[commonest])
            commonest = i;
    return (Precision)commonest;
}

static bool parcels_send(const Shipment *shipment, Error *error)
{
    const Parcel *parcels = (const void *)shipment->parcels.data;
    ggml_backend_buffer_set_usage(shipment->device->weights.buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    ggml_backend_buffer_clear(shipment->device->weights.buffer, 0);
    for (const Parcel *parcel = parcels; parcel < parcels + shipment->parcels.length / sizeof *parcel; parcel++) {
        if (!parcel->matrix)
            ggml_backend_tensor_set(parcel->node, parcel->values, 0, ggml_nbytes(parcel->node));
        else if (!matrix_send(parcel->matrix, parcel->node, shipment->device->pool, error))
            return false;
    }
    return true;
}

bool weights_send(Device *device, Error *error)
{
    const Backbone *backbone = device->text.backbone;
    size_t layers = backbone->layer_count + (backbone->tower ? backbone->tower->layer_count : 0);
    if (!store_open(&device->weights, (layers + 1) * TENSORS_PER_LAYER, 0, error))
        return false;
    Shipment shipment = {.device = device};
    layers_declare(&shipment, &device->text);
    device->text.final_norm.weights = vector_declare(&shipment, backbone->final_norm, backbone->hidden);
    device->interface.precision = commonest_precision(&shipment);
    device->interface.has_published_integers = shipment.weights[PRECISION_Q4] + shipment.weights[PRECISION_Q8] > 0;
    if (backbone->tower)
        tower_declare(&shipment, &device->tower);
    bool ok = (!device->arena.failed || fail_memory(error)) && buffer_check(&shipment.parcels, error) &&
              store_place(&device->weights, device, "hold this model's weights", error) &&
              parcels_send(&shipment, error);
    buffer_free(&shipment.parcels);
    return ok;
}
