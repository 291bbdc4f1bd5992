/* Qwen3: Llama's layers, with a norm on each head's queries and keys. */
#include "arch/architecture.h"

const Architecture qwen3_architecture = {.model_type = "qwen3",
                                         .names = &decoder_names,
                                         .norm = NORM_RMS,
                                         .activation = ACTIVATION_SWIGLU,
                                         .has_qk_norm = true};
