/* Llama, and the models that borrow its layers, such as SmolLM2. */
#include <math.h>

#include "arch/config.h"

/* Llama 3's scaling slows the pairs that turn less than `low` times within the original context, leaves those that turn
 * more than `high` times, and blends the two in between. */
static bool llama_configure(Backbone *backbone, const Json *config, Arena *arena, Error *error)
{
    static const char *const fields[] = {"factor", "low_freq_factor", "high_freq_factor",
                                         "original_max_position_embeddings"};
    enum { FACTOR, LOW, HIGH, CONTEXT };
    if (!config_rope_type_is(config, "llama3"))
        return true;
    float values[COUNT_OF(fields)];
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (!config_positive(config_rope_field(config, fields[i]), fields[i], 0, &values[i], error))
            return fail_within(error, "rope_scaling");
    if (values[HIGH] <= values[LOW])
        return fail(error, DECISOR_ERROR_MODEL, "high_freq_factor must be above low_freq_factor");
    size_t pairs = backbone->rope.dims / 2;
    float *factors = arena_array(arena, float, pairs);
    for (size_t i = 0; factors && i < pairs; i++) {
        double turns = values[CONTEXT] / (2 * M_PI * pow(backbone->rope.theta, (double)i / (double)pairs));
        double kept = fmin(fmax((turns - values[LOW]) / (values[HIGH] - values[LOW]), 0), 1);
        factors[i] = (float)(1 / (kept + (1 - kept) / values[FACTOR]));
    }
    backbone->rope.factors = factors;
    return factors || fail_memory(error);
}

const Architecture llama_architecture = {.model_type = "llama",
                                         .names = &decoder_names,
                                         .norm = NORM_RMS,
                                         .activation = ACTIVATION_SWIGLU,
                                         .has_default_heads = true,
                                         .rope_scaling = "llama3",
                                         .configure = llama_configure};
