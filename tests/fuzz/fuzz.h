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

/* A Decision 2.0 package with Qwen2's tokenizer, or a stock one with GPT-2's; opened once, without weights. */
static inline const Model *tiny_model(bool is_stock)
{
    static Model *models[2];
    decisor_options options = {.size = sizeof options, .flags = DECISOR_NO_WEIGHTS};
    Error error = {DECISOR_OK, ""};
    if (!models[is_stock])
        decisor_open(is_stock ? "models/stock-llama" : "models/decision2-qwen3", &options, &models[is_stock], &error);
    require(models[is_stock] != NULL, error.message);
    return models[is_stock];
}

#endif
