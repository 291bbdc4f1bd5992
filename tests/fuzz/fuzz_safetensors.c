/* A line of config.json, then a safetensors file: they are refused, or give tensors that can be read. */
#include "format/format.h"
#include "format/safetensors.h"
#include "tensors.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *start = (const char *)data;
    const char *line_end = memchr(start, '\n', size);
    if (!line_end)
        return 0;
    Text line = {start, (size_t)(line_end - start)};
    MappedFile file = {.data = line_end + 1, .size = size - line.length - 1, .descriptor = -1};
    Arena arena = {0};
    Error error;
    TensorSet stored = {0};
    const Json *config = json_parse(&arena, line, DECISOR_ERROR_MODEL, &error);
    bool ok = config && format_check(config, &error) && safetensors_read(&arena, &file, "fuzz", &stored, &error);
    Tensor *tensors = arena_array(&arena, Tensor, stored.count);
    for (size_t i = 0; i < stored.count; i++) {
        tensors[i] = stored.tensors[i];
        tensors[i].file = NULL; /* there is no descriptor to read from */
    }
    TensorSet set = {tensors, stored.count};
    const char *name = NULL;
    if (ok && format_assemble(config, &set, &name, &arena, &error))
        tensors_read(&set);
    else
        refusal_check(&error);
    arena_free(&arena);
    return 0;
}
