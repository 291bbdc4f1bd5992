/* Decision 3.0. The package gives the codes, a trained readout, and the temperatures. */
#include "family/code_prompt.h"
#include "family/registry.h"

static bool decision3_open(Family *family, Error *error)
{
    const Json *settings = family->package->settings;
    family->lists_questions = !json_is_missing(json_get(settings, "prompt_layout"));
    CodePrompt *prompt = code_prompt_open(family, chatml_think_format, error);
    if (!prompt)
        return false;
    for (size_t i = 0; i < MAX_OPTIONS; i++) {
        uint64_t stated = 0;
        prompt->codes[i] = json_get(settings, "codes")->items[i].text;
        if (!family_find_token(family, prompt->codes[i], &prompt->code_ids[i], error))
            return false;
        if (!json_to_uint64(&json_get(settings, "token_ids")->items[i], &stated) || stated != prompt->code_ids[i] ||
            stated == NO_TOKEN)
            return fail(error, DECISOR_ERROR_MODEL,
                        "decision_config.json: tokenizer.json does not spell codes[%zu] as token_ids[%zu]", i, i);
    }
    return true;
}

static bool rounds_readout(const Family *family)
{
    return json_is_string(json_get(family->package->settings, "readout_dtype"), "bfloat16");
}

static float bfloat16_nearest(float value)
{
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    if ((bits & 0x7FFFFFFF) <= 0x7F800000)
        bits = (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static bool decision3_load_weights(Family *family, Error *error)
{
    Package *package = family->package;
    CodePrompt *prompt = family->own;
    const Tensor *readout =
        tensor_require(&package->head_tensors, "weight", SHAPE(MAX_OPTIONS, package->backbone.hidden), error);
    if (!readout)
        return fail_within(error, "%s", package->head_file);
    if (package->head_tensors.count != 1)
        return fail(error, DECISOR_ERROR_MODEL, "%s: holds more than the one tensor, weight", package->head_file);
    if (!(prompt->readout = tensor_copy(readout, &package->arena, error)))
        return false;
    for (size_t i = rounds_readout(family) ? 0 : readout->elements; i < readout->elements; i++)
        prompt->readout[i] = bfloat16_nearest(prompt->readout[i]);
    return true;
}

static void decision3_read_out(const Family *family, Question *question, const float *const *hidden, float *scratch)
{
    code_prompt_read_out(family, question, hidden, scratch);
    for (size_t i = 0; rounds_readout(family) && i < question->option_count; i++)
        question->probabilities[i] = bfloat16_nearest((float)question->probabilities[i]);
}

static const Json *decision3_temperature(const Family *family, const Question *question, size_t valid_questions)
{
    (void)question;
    const Json *table = json_get(family->package->settings, "temperature_by_questions");
    if (json_is_missing(table))
        return json_get(family->package->settings, "temperature");
    const Json *bounds = json_get(table, "max_questions");
    size_t index = 0;
    uint64_t bound = 0;
    while (index < bounds->count && json_to_uint64(&bounds->items[index], &bound) && bound < valid_questions)
        index++;
    return &json_get(table, "temperature")->items[index];
}

const FamilyKind decision3_family = {.name = "decision3",
                                     .is_calibrated = true,
                                     .open = decision3_open,
                                     .load_weights = decision3_load_weights,
                                     .write_shared = code_prompt_write_shared,
                                     .encode = code_prompt_encode,
                                     .read_out = decision3_read_out,
                                     .temperature = decision3_temperature};
