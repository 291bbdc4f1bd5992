#include "arch/architecture.h"

static const Architecture *const architectures[] = {&qwen3_architecture, &qwen3_5_architecture, &qwen2_architecture,
                                                    &llama_architecture};

const TensorNames decoder_names = {.mixer_norm = "input_layernorm",
                                   .mlp_norm = "post_attention_layernorm",
                                   .query = "self_attn.q_proj",
                                   .key = "self_attn.k_proj",
                                   .value = "self_attn.v_proj",
                                   .query_norm = "self_attn.q_norm",
                                   .key_norm = "self_attn.k_norm",
                                   .attention_output = "self_attn.o_proj",
                                   .gate = "mlp.gate_proj",
                                   .up = "mlp.up_proj",
                                   .down = "mlp.down_proj"};

const Architecture *architecture_find(const Json *model_type, Error *error)
{
    for (size_t i = 0; i < COUNT_OF(architectures); i++) {
        const Architecture *each = architectures[i];
        if (json_is_string(model_type, each->model_type) ||
            (each->text_model_type && json_is_string(model_type, each->text_model_type)))
            return each;
    }
    Buffer names = {0};
    for (size_t i = 0; i < COUNT_OF(architectures); i++)
        buffer_printf(&names, "%s%s", i ? ", " : "", architectures[i]->model_type);
    error_set(error, DECISOR_ERROR_MODEL, "unknown architecture: model_type is \"%s\"; the supported ones are %s",
              json_text(model_type).data, buffer_text(&names).data);
    buffer_free(&names);
    return NULL;
}
