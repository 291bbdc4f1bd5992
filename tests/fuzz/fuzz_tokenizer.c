/* Any text gets ids within the vocabulary; and the cut after a word, on which sharing a state rests, changes none. */
#include "base/utf8.h"
#include "fuzz.h"

static void text_check(const Tokenizer *tokenizer, Text before, Text after)
{
    Error error;
    Buffer text = {0};
    TokenList whole = {0};
    TokenList parts = {0};
    buffer_append_text(&text, before);
    buffer_append_string(&text, "\n\nQuestion");
    size_t cut = text.length;
    buffer_append_string(&text, ":\n");
    buffer_append_text(&text, after);
    size_t counted = 0;
    require(
        tokenizer_encode(tokenizer, buffer_text(&text), &whole, &error) &&
            tokenizer_encode(tokenizer, (Text){text.data, cut}, &parts, &error) &&
            tokenizer_count_before(tokenizer, buffer_text(&text), (LiteralSpan){0}, before.length, &counted, &error),
        "text encodes");
    require(counted < parts.count, "the state ends before the word after it");
    require(tokenizer_encode(tokenizer, (Text){text.data + cut, text.length - cut}, &parts, &error), "text encodes");
    require(whole.count == parts.count, "a cut after a word keeps the count");
    for (size_t i = 0; i < whole.count; i++)
        require(whole.ids[i] == parts.ids[i] && whole.ids[i] < tokenizer_id_limit(tokenizer), "ids are the same");
    buffer_free(&text);
    token_list_free(&whole);
    token_list_free(&parts);
}

/* The first byte that is not UTF-8 parts the input into a state and a question. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Text before = {(const char *)data, utf8_valid_length((const char *)data, size)};
    size_t rest = size_min(before.length + 1, size);
    Text after = {before.data + rest, utf8_valid_length(before.data + rest, size - rest)};
    for (size_t i = 0; i < TINY_MODEL_COUNT; i++)
        text_check(&tiny_model(i)->family.tokenizer, before, after);
    return 0;
}
