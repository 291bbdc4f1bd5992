#include "package/backbone.h"
#include "package/format.h"

/* Far above any published model, and low enough that products of sizes cannot overflow, nor an int8 product's sum. */
enum { MAX_WIDTH = 1 << 16, MAX_HEADS = 1 << 10, MAX_HEAD_WIDTH = 1 << 10, MAX_LAYERS = 1 << 10, MAX_IDS = 1 << 24 };

/* An absent field leaves `*size` as it is, which is an error if that is zero. */
static bool size_read(const Json *config, const char *field, size_t most, size_t *size, Error *error)
{
    const Json *value = json_get(config, field);
    uint64_t number = *size;
    if ((!json_is_missing(value) && !json_to_uint64(value, &number)) || number < 1 || number > most)
        return fail(error, DECISOR_ERROR_MODEL, "%s must be an integer from 1 to %zu", field, most);
    *size = (size_t)number;
    return true;
}

static bool positive_read(const Json *value, const char *field, double fallback, float *result, Error *error)
{
    double number = fallback;
    if ((!json_is_missing(value) && !json_to_double(value, &number)) || number < 1e-30 || number > 1e30)
        return fail(error, DECISOR_ERROR_MODEL, "%s must be a positive number", field);
    *result = (float)number;
    return true;
}

static bool architecture_read(Backbone *backbone, const Json *config, Error *error)
{
    static const struct {
        const char *model_type;
        Architecture architecture;
    } known[] = {{"llama", ARCHITECTURE_LLAMA},
                 {"qwen3", ARCHITECTURE_QWEN3},
                 {"qwen3_5", ARCHITECTURE_QWEN3_5},
                 {"qwen3_5_text", ARCHITECTURE_QWEN3_5}};
    const Json *model_type = json_get(config, "model_type");
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (json_is_string(model_type, known[i].model_type)) {
            backbone->architecture = known[i].architecture;
            backbone->architecture_name = known[known[i].architecture].model_type;
            backbone->gated_attention = backbone->architecture == ARCHITECTURE_QWEN3_5;
            return true;
        }
    }
    return fail(error, DECISOR_ERROR_MODEL,
                "unknown architecture: model_type is \"%s\"; the supported ones are qwen3, qwen3_5 and llama",
                json_text(model_type).data);
}

static bool features_check(const Json *config, Error *error)
{
    static const char *const unsupported[] = {"attention_bias", "mlp_bias",          "use_sliding_window",
                                              "num_experts",    "num_local_experts", "rope_scaling"};
    for (size_t i = 0; i < COUNT_OF(unsupported); i++)
        if (!json_is_falsy(json_get(config, unsupported[i])))
            return fail(error, DECISOR_ERROR_MODEL, "models with %s are not supported", unsupported[i]);
    const Json *activation = json_get(config, "hidden_act");
    if (activation && !json_is_string(activation, "silu"))
        return fail(error, DECISOR_ERROR_MODEL, "hidden_act \"%s\" is not supported; it must be silu",
                    json_text(activation).data);
    return true;
}

/* Transformers 5 keeps these in rope_parameters, and Transformers 4 at the top. */
static const Json *rope_field(const Json *config, const char *field)
{
    const Json *value = json_get(json_get(config, "rope_parameters"), field);
    return value ? value : json_get(config, field);
}

static bool rope_read(Backbone *backbone, const Json *config, Error *error)
{
    const Json *type = json_get(json_get(config, "rope_parameters"), "rope_type");
    type = type ? type : json_get(json_get(config, "rope_parameters"), "type");
    if (type && !json_is_string(type, "default"))
        return fail(error, DECISOR_ERROR_MODEL, "rope_type \"%s\" is not supported", json_text(type).data);
    bool partial = backbone->architecture == ARCHITECTURE_QWEN3_5;
    const Json *factor = rope_field(config, "partial_rotary_factor");
    double share = partial ? 0.25 : 1;
    if (!json_is_missing(factor) && (!json_to_double(factor, &share) || share > 1 || share < (partial ? 0 : 1)))
        return fail(error, DECISOR_ERROR_MODEL, "this partial_rotary_factor is not supported");
    backbone->rotated_width = (size_t)((double)backbone->head_width * share);
    if (backbone->rotated_width == 0 || backbone->rotated_width % 2 != 0)
        return fail(error, DECISOR_ERROR_MODEL, "head_dim and partial_rotary_factor must give an even rotated width");
    return positive_read(rope_field(config, "rope_theta"), "rope_theta", 10000, &backbone->rope_theta, error);
}

static bool sections_read(Backbone *backbone, const Json *config, Error *error)
{
    static const size_t usual[] = {11, 11, 10};
    const Json *sections = rope_field(config, "mrope_section");
    for (size_t axis = 0; axis < 3; axis++) {
        uint64_t pairs = usual[axis];
        if (sections && (sections->kind != JSON_ARRAY || sections->count != 3 ||
                         !json_to_uint64(&sections->items[axis], &pairs) || pairs > MAX_HEAD_WIDTH))
            return fail(error, DECISOR_ERROR_MODEL, "mrope_section must be three counts");
        backbone->rope_sections[axis] = (size_t)pairs;
    }
    return !json_is(rope_field(config, "mrope_interleaved"), JSON_FALSE) ||
           fail(error, DECISOR_ERROR_MODEL, "mrope_interleaved must be true");
}

static bool attention_read(Backbone *backbone, const Json *config, Error *error)
{
    if (!size_read(config, "num_attention_heads", MAX_HEADS, &backbone->query_heads, error))
        return false;
    if (backbone->architecture == ARCHITECTURE_LLAMA) {
        backbone->key_heads = backbone->query_heads;
        backbone->head_width = backbone->hidden / backbone->query_heads;
    }
    if (!size_read(config, "num_key_value_heads", MAX_HEADS, &backbone->key_heads, error) ||
        !size_read(config, "head_dim", size_min(MAX_HEAD_WIDTH, MAX_WIDTH / backbone->query_heads),
                   &backbone->head_width, error))
        return false;
    if (backbone->query_heads % backbone->key_heads != 0)
        return fail(error, DECISOR_ERROR_MODEL, "num_attention_heads must be a multiple of num_key_value_heads");
    return rope_read(backbone, config, error);
}

static bool delta_read(DeltaShape *delta, const Json *config, Error *error)
{
    size_t taps = CONVOLUTION_TAPS;
    if (!size_read(config, "linear_num_key_heads", MAX_HEADS, &delta->key_heads, error) ||
        !size_read(config, "linear_num_value_heads", MAX_HEADS, &delta->value_heads, error) ||
        !size_read(config, "linear_key_head_dim", MAX_HEAD_WIDTH, &delta->key_width, error) ||
        !size_read(config, "linear_value_head_dim", size_min(MAX_HEAD_WIDTH, MAX_WIDTH / delta->value_heads),
                   &delta->value_width, error) ||
        !size_read(config, "linear_conv_kernel_dim", MAX_HEAD_WIDTH, &taps, error))
        return false;
    if (taps != CONVOLUTION_TAPS)
        return fail(error, DECISOR_ERROR_MODEL, "linear_conv_kernel_dim %zu is not supported; it must be 4", taps);
    if (delta->value_heads % delta->key_heads != 0)
        return fail(error, DECISOR_ERROR_MODEL, "linear_num_value_heads must be a multiple of linear_num_key_heads");
    delta->channels = 2 * delta->key_heads * delta->key_width + delta->value_heads * delta->value_width;
    return true;
}

static bool layers_read(Backbone *backbone, const Json *config, Arena *arena, Error *error)
{
    bool hybrid = backbone->architecture == ARCHITECTURE_QWEN3_5;
    size_t interval = hybrid ? 4 : 1;
    if (!size_read(config, "num_hidden_layers", MAX_LAYERS, &backbone->layer_count, error) ||
        (hybrid && (!size_read(config, "full_attention_interval", MAX_LAYERS, &interval, error) ||
                    !delta_read(&backbone->delta, config, error))))
        return false;
    backbone->layers = arena_array(arena, LayerWeights, backbone->layer_count);
    if (!backbone->layers)
        return fail_memory(error);
    const Json *types = json_get(config, "layer_types");
    if (!json_is_missing(types) && (types->kind != JSON_ARRAY || types->count != backbone->layer_count))
        return fail(error, DECISOR_ERROR_MODEL, "layer_types must list all %zu layers", backbone->layer_count);
    for (size_t i = 0; i < backbone->layer_count; i++) {
        bool attends = (i + 1) % interval == 0;
        if (!json_is_missing(types)) {
            attends = json_is_string(&types->items[i], "full_attention");
            if (!attends && !(hybrid && json_is_string(&types->items[i], "linear_attention")))
                return fail(error, DECISOR_ERROR_MODEL, "layer_types: \"%s\" layers are not supported",
                            json_text(&types->items[i]).data);
        }
        backbone->layers[i].mixer = attends ? MIXER_ATTENTION : MIXER_DELTA;
    }
    return true;
}

static bool size_expect(const Json *config, const char *field, size_t wanted, Error *error)
{
    size_t size = wanted;
    return (size_read(config, field, MAX_WIDTH, &size, error) && size == wanted) ||
           fail(error, DECISOR_ERROR_MODEL, "%s must be %zu", field, wanted);
}

static bool tower_read(Backbone *tower, const Json *config, size_t output_width, Error *error)
{
    size_t positions = 0;
    if (!size_read(config, "depth", MAX_LAYERS, &tower->layer_count, error) ||
        !size_read(config, "hidden_size", MAX_WIDTH / MERGED_PATCHES, &tower->hidden, error) ||
        !size_read(config, "intermediate_size", MAX_WIDTH, &tower->intermediate, error) ||
        !size_read(config, "num_heads", MAX_HEADS, &tower->query_heads, error) ||
        !size_read(config, "num_position_embeddings", MAX_WIDTH, &positions, error) ||
        !size_expect(config, "out_hidden_size", output_width, error) ||
        !size_expect(config, "patch_size", PATCH_SIDE, error) || !size_expect(config, "in_channels", 3, error) ||
        !size_expect(config, "temporal_patch_size", 2, error) || !size_expect(config, "spatial_merge_size", 2, error) ||
        !positive_read(rope_field(config, "rope_theta"), "rope_theta", 10000, &tower->rope_theta, error))
        return false;
    tower->key_heads = tower->query_heads;
    tower->head_width = tower->rotated_width = tower->hidden / tower->query_heads;
    if (tower->hidden % (4 * tower->query_heads) != 0 || tower->head_width > MAX_HEAD_WIDTH)
        return fail(error, DECISOR_ERROR_MODEL, "hidden_size over num_heads must be a multiple of 4, up to 1,024");
    size_t *side = &tower->ends.position_side;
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

bool backbone_configure_tower(Backbone *backbone, const Json *config, Arena *arena, Error *error)
{
    const Json *vision = json_get(config, "vision_config");
    if (backbone->architecture != ARCHITECTURE_QWEN3_5 || json_is_missing(vision))
        return true;
    Backbone *tower = backbone->tower = arena_array(arena, Backbone, 1);
    if (!tower)
        return fail_memory(error);
    *tower = (Backbone){.architecture = ARCHITECTURE_TOWER, .norm_epsilon = 1e-6F};
    if (!tower_read(tower, vision, backbone->hidden, error))
        return fail_within(error, "vision_config");
    tower->layers = arena_array(arena, LayerWeights, tower->layer_count);
    return tower->layers ? sections_read(backbone, json_get(config, "text_config"), error) : fail_memory(error);
}

bool backbone_configure(Backbone *backbone, const Json *config, Arena *arena, Error *error)
{
    *backbone = (Backbone){0};
    if (!architecture_read(backbone, config, error) || !features_check(config, error) || !format_check(config, error))
        return false;
    const Json *tied = json_get(config, "tie_word_embeddings");
    if (json_is(json_get(config, "text_config"), JSON_OBJECT))
        config = json_get(config, "text_config");
    backbone->tied_embeddings = json_is(tied ? tied : json_get(config, "tie_word_embeddings"), JSON_TRUE);
    return features_check(config, error) && size_read(config, "hidden_size", MAX_WIDTH, &backbone->hidden, error) &&
           size_read(config, "intermediate_size", MAX_WIDTH, &backbone->intermediate, error) &&
           size_read(config, "vocab_size", MAX_IDS, &backbone->vocabulary, error) &&
           size_read(config, "max_position_embeddings", MAX_IDS, &backbone->max_positions, error) &&
           positive_read(json_get(config, "rms_norm_eps"), "rms_norm_eps", 1e-6, &backbone->norm_epsilon, error) &&
           attention_read(backbone, config, error) && layers_read(backbone, config, arena, error);
}
