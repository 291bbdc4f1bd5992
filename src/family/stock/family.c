/* An ordinary instruct model, asked with Decision 3.0's prompt. The codes' logits are the model's own for the next
 * token. Nothing has calibrated them. */
#include "family/code_prompt.h"
#include "family/registry.h"

enum { LETTERS = 26 };

/* A code must be one new token, both alone and after the generation prompt, whose ids are `before`. Otherwise its id is
 * left as NO_TOKEN. */
static bool code_try(const Family *family, const TokenList *before, size_t index, Error *error)
{
    CodePrompt *prompt = family->own;
    uint32_t *id = &prompt->code_ids[index];
    Buffer text = {0};
    TokenList after = {0};
    buffer_printf(&text, "%s%s", prompt->format->generation_prompt, prompt->codes[index]);
    bool ok = family_find_token(family, prompt->codes[index], id, error) &&
              family_encode_buffer(family, &text, (LiteralSpan){0}, &after, error);
    if (!ok || after.count != before->count + 1 || after.ids[before->count] != *id ||
        (before->count > 0 && memcmp(after.ids, before->ids, before->count * sizeof *after.ids) != 0))
        *id = NO_TOKEN;
    buffer_free(&text);
    token_list_free(&after);
    return ok;
}

/* Walks A to Z, then AA to ZZ. */
static bool codes_find(const Family *family, Error *error)
{
    CodePrompt *prompt = family->own;
    char(*letters)[3] = arena_allocate(&family->package->arena, MAX_OPTIONS, sizeof *letters);
    if (!letters)
        return fail_memory(error);
    TokenList before = {0};
    size_t count = 0;
    bool ok = tokenizer_encode(&family->tokenizer, text_of(prompt->format->generation_prompt), &before, error);
    for (int i = 0; ok && count < MAX_OPTIONS && i < LETTERS + LETTERS * LETTERS; i++) {
        letters[count][0] = (char)('A' + (i < LETTERS ? i : i / LETTERS - 1));
        letters[count][1] = (char)(i < LETTERS ? 0 : 'A' + i % LETTERS);
        prompt->codes[count] = letters[count];
        ok = code_try(family, &before, count, error);
        count += prompt->code_ids[count] != NO_TOKEN;
    }
    token_list_free(&before);
    return ok && (count == MAX_OPTIONS ||
                  fail(error, DECISOR_ERROR_MODEL,
                       "tokenizer.json has only %zu of the %d one-token option codes needed", count, MAX_OPTIONS));
}

static bool stock_open(Family *family, Error *error)
{
    const Text *template = family->package->own;
    return code_prompt_open(family, chat_format_find(*template), error) && codes_find(family, error);
}

static bool stock_load_weights(Family *family, Error *error)
{
    Package *package = family->package;
    CodePrompt *prompt = family->own;
    size_t hidden = package->backbone.hidden;
    const Tensor *output = package->backbone.embeddings;
    if (!package->backbone.tied_embeddings)
        output = tensor_require(&package->tensors, "lm_head.weight", output->shape, error);
    if (!output)
        return false;
    prompt->readout = arena_array(&package->arena, float, hidden *MAX_OPTIONS);
    if (!prompt->readout)
        return fail_memory(error);
    for (size_t i = 0; i < MAX_OPTIONS; i++)
        if (!tensor_read(output, prompt->code_ids[i] * hidden, hidden, prompt->readout + i * hidden, error))
            return false;
    return true;
}

const FamilyKind stock_family = {.name = "stock",
                                 .open = stock_open,
                                 .load_weights = stock_load_weights,
                                 .write_shared = code_prompt_write_shared,
                                 .encode = code_prompt_encode,
                                 .read_out = code_prompt_read_out};
