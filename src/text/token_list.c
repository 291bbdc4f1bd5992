#include <stdlib.h>

#include "text/tokenizer.h"

bool token_list_append(TokenList *tokens, const uint32_t *ids, size_t count, Error *error)
{
    if (count == 0)
        return true;
    if (count > tokens->capacity - tokens->count) {
        if (count > SIZE_MAX / 16 - tokens->count)
            return fail_memory(error);
        size_t capacity = size_max(tokens->count + count, size_max(2 * tokens->count, 64));
        uint32_t *grown = realloc(tokens->ids, capacity * sizeof *grown);
        if (!grown)
            return fail_memory(error);
        tokens->ids = grown;
        tokens->capacity = capacity;
    }
    memcpy(tokens->ids + tokens->count, ids, count * sizeof *ids);
    tokens->count += count;
    return true;
}

void token_list_free(TokenList *tokens)
{
    free(tokens->ids);
    *tokens = (TokenList){0};
}
