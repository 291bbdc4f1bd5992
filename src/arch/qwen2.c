/* Qwen2 and Qwen2.5: Llama's layers, with biases on the queries, keys and values. */
#include "arch/architecture.h"

const Architecture qwen2_architecture = {.model_type = "qwen2",
                                         .names = &decoder_names,
                                         .norm = NORM_RMS,
                                         .activation = ACTIVATION_SWIGLU,
                                         .has_qkv_biases = true,
                                         .has_default_heads = true};
