/* Qwen3.5: three layers of Gated DeltaNet to each of gated attention, and a vision tower. */
#include "arch/config.h"

static bool delta_configure(Backbone *backbone, const Json *config, Arena *arena, Error *error)
{
    (void)arena;
    DeltaShape *delta = &backbone->delta;
    size_t taps = CONVOLUTION_TAPS;
    if (!config_size(config, "linear_num_key_heads", MAX_HEADS, &delta->key_heads, error) ||
        !config_size(config, "linear_num_value_heads", MAX_HEADS, &delta->value_heads, error) ||
        !config_size(config, "linear_key_head_dim", MAX_HEAD_WIDTH, &delta->key_width, error) ||
        !config_size(config, "linear_value_head_dim", size_min(MAX_HEAD_WIDTH, MAX_WIDTH / delta->value_heads),
                     &delta->value_width, error) ||
        !config_size(config, "linear_conv_kernel_dim", MAX_HEAD_WIDTH, &taps, error))
        return false;
    if (taps != CONVOLUTION_TAPS)
        return fail(error, DECISOR_ERROR_MODEL, "linear_conv_kernel_dim %zu is not supported; it must be 4", taps);
    if (delta->value_heads % delta->key_heads != 0)
        return fail(error, DECISOR_ERROR_MODEL, "linear_num_value_heads must be a multiple of linear_num_key_heads");
    delta->channels = 2 * delta->key_heads * delta->key_width + delta->value_heads * delta->value_width;
    return true;
}

static const TensorNames vision_names = {.mixer_norm = "norm1",
                                         .mlp_norm = "norm2",
                                         .qkv = "attn.qkv",
                                         .attention_output = "attn.proj",
                                         .up = "mlp.linear_fc1",
                                         .down = "mlp.linear_fc2"};

static const Architecture vision_architecture = {.names = &vision_names,
                                                 .norm = NORM_LAYER,
                                                 .activation = ACTIVATION_GELU,
                                                 .has_qkv_biases = true,
                                                 .has_other_biases = true};

static bool sections_read(Backbone *backbone, const Json *config, Error *error)
{
    static const size_t usual[] = {11, 11, 10};
    const Json *sections = config_rope_field(config, "mrope_section");
    for (size_t axis = 0; axis < 3; axis++) {
        uint64_t pairs = usual[axis];
        if (sections && (sections->kind != JSON_ARRAY || sections->count != 3 ||
                         !json_to_uint64(&sections->items[axis], &pairs) || pairs > MAX_HEAD_WIDTH))
            return fail(error, DECISOR_ERROR_MODEL, "mrope_section must be three counts");
        backbone->rope.sections[axis] = (size_t)pairs;
    }
    return !json_is(config_rope_field(config, "mrope_interleaved"), JSON_FALSE) ||
           fail(error, DECISOR_ERROR_MODEL, "mrope_interleaved must be true");
}

static bool size_expect(const Json *config, const char *field, size_t wanted, Error *error)
{
    size_t size = wanted;
    return (config_size(config, field, MAX_WIDTH, &size, error) && size == wanted) ||
           fail(error, DECISOR_ERROR_MODEL, "%s must be %zu", field, wanted);
}

static bool vision_read(Backbone *vision, const Json *config, size_t output_width, Error *error)
{
    size_t positions = 0;
    if (!config_size(config, "depth", MAX_LAYERS, &vision->layer_count, error) ||
        !config_size(config, "hidden_size", MAX_WIDTH / MERGED_PATCHES, &vision->hidden, error) ||
        !config_size(config, "intermediate_size", MAX_WIDTH, &vision->intermediate, error) ||
        !config_size(config, "num_heads", MAX_HEADS, &vision->query_heads, error) ||
        !config_size(config, "num_position_embeddings", MAX_WIDTH, &positions, error) ||
        !size_expect(config, "out_hidden_size", output_width, error) ||
        !size_expect(config, "patch_size", PATCH_SIDE, error) || !size_expect(config, "in_channels", 3, error) ||
        !size_expect(config, "temporal_patch_size", 2, error) || !size_expect(config, "spatial_merge_size", 2, error) ||
        !config_positive(config_rope_field(config, "rope_theta"), "rope_theta", 10000, &vision->rope.theta, error))
        return false;
    vision->kv_heads = vision->query_heads;
    vision->head_dim = vision->rope.dims = vision->hidden / vision->query_heads;
    if (vision->hidden % (4 * vision->query_heads) != 0 || vision->head_dim > MAX_HEAD_WIDTH)
        return fail(error, DECISOR_ERROR_MODEL, "hidden_size over num_heads must be a multiple of 4, up to 1,024");
    size_t *side = &vision->ends.position_side;
    while (*side * *side < positions)
        ++*side;
    if (*side * *side != positions)
        return fail(error, DECISOR_ERROR_MODEL, "num_position_embeddings must be a square");
    const Json *activation = json_get(config, "hidden_act");
    if (activation && !json_is_string(activation, "gelu_pytorch_tanh"))
        return fail(error, DECISOR_ERROR_MODEL, "hidden_act must be gelu_pytorch_tanh");
    return json_is_falsy(json_get(config, "deepstack_visual_indexes")) ||
           fail(error, DECISOR_ERROR_MODEL, "deepstack_visual_indexes is not supported");
}

static bool vision_configure(Backbone *backbone, const Json *config, Arena *arena, Error *error)
{
    Backbone *vision = backbone->vision = arena_array(arena, Backbone, 1);
    if (!vision)
        return fail_memory(error);
    *vision = (Backbone){&vision_architecture, .reads_patches = true, .norm_epsilon = 1e-6F,
                         .rope = {.kind = ROPE_GRID}, .mask = MASK_NONCAUSAL};
    if (!vision_read(vision, json_get(config, "vision_config"), backbone->hidden, error))
        return fail_within(error, "vision_config");
    vision->layers = arena_array(arena, LayerWeights, vision->layer_count);
    return vision->layers ? sections_read(backbone, json_get(config, "text_config"), error) : fail_memory(error);
}

const Architecture qwen3_5_architecture = {.model_type = "qwen3_5",
                                           .text_model_type = "qwen3_5_text",
                                           .names = &decoder_names,
                                           .norm = NORM_RMS,
                                           .norm_offset = 1,
                                           .activation = ACTIVATION_SWIGLU,
                                           .has_qk_norm = true,
                                           .has_attention_gate = true,
                                           .rotary_share = 0.25,
                                           .has_delta_layers = true,
                                           .configure = delta_configure,
                                           .configure_vision = vision_configure};
