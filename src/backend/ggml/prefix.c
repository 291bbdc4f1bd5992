/* Saved prefixes lie in the host's memory, layer after layer: attention's keys and then its values, or DeltaNet's state
 * and then its convolution's last inputs. */
#include "backend/ggml/device.h"

static size_t key_bytes(const Device *device)
{
    const Backbone *backbone = device->text.backbone;
    return backbone->key_heads * backbone->head_width * ggml_type_size(key_type(device));
}

static size_t bytes_below(const Device *device, size_t length, size_t layer)
{
    const Backbone *backbone = device->text.backbone;
    size_t recurrent = (delta_state_floats(&backbone->delta) + WINDOW * backbone->delta.channels) * sizeof(float);
    size_t bytes = 0;
    for (size_t i = 0; i < layer; i++)
        bytes += backbone->layers[i].mixer == MIXER_ATTENTION ? 2 * length * key_bytes(device) : recurrent;
    return bytes;
}

size_t device_prefix_bytes(const Backend *backend, Precision precision, size_t length)
{
    (void)precision;
    const Device *device = (const Device *)backend;
    return bytes_below(device, length, device->text.backbone->layer_count);
}

static char *layer_part(const Device *device, const Prefix *prefix, size_t layer)
{
    return prefix->state + bytes_below(device, prefix->length, layer);
}

static void rows_send(Node *node, size_t first, size_t count, const char *rows)
{
    ggml_backend_tensor_set(node, rows, first * node->nb[1], count * node->nb[1]);
}

static void rows_fetch(const Node *node, size_t first, size_t count, char *rows)
{
    if (count > 0)
        ggml_backend_tensor_get(node, rows, first * node->nb[1], count * node->nb[1]);
}

void prefixes_send(const Device *device, const Frame *frame, const Arrangement *arrangement, size_t layer)
{
    for (size_t i = 1; i < frame->shape.origins; i++) {
        const Origin *origin = &arrangement->origins[i];
        const char *saved = layer_part(device, origin->prefix, layer);
        if (device->text.layers[layer].mixer == MIXER_ATTENTION) {
            rows_send(frame->keys, origin->first_key, origin->length, saved);
            rows_send(frame->values, origin->first_key, origin->length,
                      saved + origin->prefix->length * key_bytes(device));
        } else {
            rows_send(frame->states, i, 1, saved);
            rows_send(frame->inputs, i * WINDOW, WINDOW, saved + frame->states->nb[1]);
        }
    }
}

/* The keys or values of the row that ends with run `last`. */
static void row_fetch(const Node *node, const Arrangement *arrangement, size_t last, char *saved)
{
    const Origin *origin = &arrangement->origins[arrangement->branches[last].origin];
    rows_fetch(node, origin->first_key, origin->length, saved);
    for (size_t i = last; i != SIZE_MAX; i = arrangement->branches[i].parent) {
        const Run *run = &arrangement->plan->runs[i];
        rows_fetch(node, arrangement->shape.known + run->first, run->count, saved + run->position * node->nb[1]);
    }
}

static void state_fetch(const Frame *frame, const Arrangement *arrangement, size_t index, char *saved)
{
    const Run *run = &arrangement->plan->runs[index];
    size_t last = run->first + run->count - 1;
    rows_fetch(frame->states, arrangement->branches[index].slot, 1, saved);
    for (size_t n = 0; n < WINDOW; n++) {
        size_t row = n + 1 < WINDOW ? (size_t)arrangement->history[n + 1][last] : frame->shape.origins * WINDOW + last;
        rows_fetch(frame->inputs, row, 1, saved + frame->states->nb[1] + n * frame->inputs->nb[1]);
    }
}

void prefixes_fetch(const Device *device, const Frame *frame, const Arrangement *arrangement, size_t layer)
{
    for (size_t i = 0; i < arrangement->plan->run_count; i++) {
        const Prefix *prefix = arrangement->plan->runs[i].save;
        if (!prefix)
            continue;
        char *saved = layer_part(device, prefix, layer);
        if (device->text.layers[layer].mixer == MIXER_ATTENTION) {
            row_fetch(frame->keys, arrangement, i, saved);
            row_fetch(frame->values, arrangement, i, saved + prefix->length * key_bytes(device));
        } else {
            state_fetch(frame, arrangement, i, saved);
        }
    }
}
