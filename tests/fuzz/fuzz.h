/* What the libFuzzer targets share. They run in tests/, where models/ is. */
#ifndef DECISOR_TESTS_FUZZ_H
#define DECISOR_TESTS_FUZZ_H

#include <stdio.h>
#include <stdlib.h>

#include "engine/model.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void require(bool holds, const char *property)
{
    if (holds)
        return;
    (void)fprintf(stderr, "broken property: %s\n", property);
    abort();
}

enum { TINY_MODEL_COUNT = 3 };

/* A Decision 2.0 package with Qwen2's tokenizer, or a stock one with GPT-2's or Llama 3's; opened once, without
 * weights. */
static inline const Model *tiny_model(size_t index)
{
    static const char *const folders[] = {"models/decision2-qwen3", "models/stock-llama", "models/stock-llama3"};
    static Model *models[TINY_MODEL_COUNT];
    decisor_options options = {.size = sizeof options, .flags = DECISOR_NO_WEIGHTS};
    Error error = {DECISOR_OK, ""};
    if (!models[index])
        decisor_open(folders[index], &options, &models[index], &error);
    require(models[index] != NULL, error.message);
    return models[index];
}

#endif
