/* Encoding: cut out the added tokens, normalise what lies between them, split that into pieces, and merge each piece.
 *
 * Every step takes a `limit`, a byte offset in its own text, and gives only the tokens that end at or before it. So
 * counting the tokens before an offset is the same code as encoding, and no token needs to carry its position. */
#include "text/tokenizer.h"

#include "text/added_match.h"
#include "text/bpe.h"
#include "text/nfc.h"
#include "text/split.h"
#include "text/unicode.h"
#include "text/whole_words.h"

typedef struct {
    const TokenizerTables *tables;
    TokenList *tokens;
    Normalizer normalizer;
    Merger merger;
} TextEncoder;

typedef bool EncodeStep(TextEncoder *encoder, Text text, size_t limit, Error *error);

static bool encode_piece(TextEncoder *encoder, Text piece, size_t limit, Error *error)
{
    uint32_t id = whole_word_find(encoder->tables, piece);
    if (id == NO_TOKEN)
        return bpe_encode(&encoder->merger, encoder->tables, piece, limit, encoder->tokens, error);
    return piece.length > limit || token_list_append(encoder->tokens, &id, 1, error);
}

static bool encode_pieces(TextEncoder *encoder, Text text, size_t limit, Error *error)
{
    static size_t (*const splits[TOKENIZER_CLASS_COUNT])(Text, size_t) = {
        [TOKENIZER_QWEN2] = split_qwen2, [TOKENIZER_GPT2] = split_gpt2, [TOKENIZER_LLAMA3] = split_llama3};
    for (size_t at = 0; at < size_min(text.length, limit);) {
        size_t end = splits[encoder->tables->tokenizer_class](text, at);
        if (!encode_piece(encoder, (Text){text.data + at, end - at}, limit - at, error))
            return false;
        at = end;
    }
    return true;
}

/* Gives the ids of one stage's added tokens, and hands the text between them to `between`. */
static bool encode_added(TextEncoder *encoder, AddedStage stage, EncodeStep *between, Text text, size_t limit,
                         Error *error)
{
    for (size_t at = 0; at < size_min(text.length, limit);) {
        AddedMatch match = added_match(encoder->tables, stage, text, at);
        if (!between(encoder, (Text){text.data + at, match.start - at}, limit - at, error))
            return false;
        if (match.id != NO_TOKEN && match.end <= limit && !token_list_append(encoder->tokens, &match.id, 1, error))
            return false;
        at = match.end;
    }
    return true;
}

static bool normalize(TextEncoder *encoder, Text *text, size_t *limit, Error *error)
{
    return encoder->tables->tokenizer_class != TOKENIZER_QWEN2 ||
           nfc_normalize(&encoder->normalizer, text, limit, error);
}

static bool encode_normalized(TextEncoder *encoder, Text text, size_t limit, Error *error)
{
    return normalize(encoder, &text, &limit, error) &&
           encode_added(encoder, ADDED_NORMALIZED, encode_pieces, text, limit, error);
}

static bool encode_template(TextEncoder *encoder, Text text, size_t limit, Error *error)
{
    return encode_added(encoder, ADDED_RAW, encode_normalized, text, limit, error);
}

static bool encode_literal(TextEncoder *encoder, Text text, size_t limit, Error *error)
{
    return normalize(encoder, &text, &limit, error) && encode_pieces(encoder, text, limit, error);
}

/* Out to the added tokens on either side. Only there can text be cut without changing its ids. */
static LiteralSpan span_widen(const TokenizerTables *tables, Text text, LiteralSpan span)
{
    LiteralSpan wide = {0, text.length};
    for (AddedStage stage = 0; stage < ADDED_STAGE_COUNT; stage++) {
        AddedMatch match;
        while ((match = added_match(tables, stage, (Text){text.data, span.start}, wide.start)).id != NO_TOKEN)
            wide.start = match.end;
        wide.end = added_match(tables, stage, (Text){text.data, wide.end}, span.end).start;
    }
    return wide;
}

static bool encode_up_to(const Tokenizer *tokenizer, Text text, LiteralSpan literal, size_t limit, TokenList *tokens,
                         Error *error)
{
    static EncodeStep *const steps[] = {encode_template, encode_literal, encode_template};
    TextEncoder encoder = {.tables = tokenizer->tables, .tokens = tokens};
    if (literal.start < literal.end)
        literal = span_widen(encoder.tables, text, literal);
    else
        literal = (LiteralSpan){text.length, text.length};
    const size_t cuts[] = {0, literal.start, literal.end, text.length};
    size_t count = tokens->count;
    bool encoded = true;
    for (size_t i = 0; encoded && i < COUNT_OF(steps) && cuts[i] < limit; i++)
        encoded = steps[i](&encoder, (Text){text.data + cuts[i], cuts[i + 1] - cuts[i]}, limit - cuts[i], error);
    if (!encoded)
        tokens->count = count;
    normalizer_free(&encoder.normalizer);
    merger_free(&encoder.merger);
    return encoded;
}

bool tokenizer_encode(const Tokenizer *tokenizer, Text text, TokenList *tokens, Error *error)
{
    return encode_up_to(tokenizer, text, (LiteralSpan){0}, text.length, tokens, error);
}

bool tokenizer_encode_prompt(const Tokenizer *tokenizer, Text text, LiteralSpan literal, TokenList *tokens,
                             Error *error)
{
    return encode_up_to(tokenizer, text, literal, text.length, tokens, error);
}

bool tokenizer_count_before(const Tokenizer *tokenizer, Text text, LiteralSpan literal, size_t offset, size_t *count,
                            Error *error)
{
    /* A token that holds part of a character ends where the character does. */
    while (offset > 0 && offset < text.length && is_continuation_byte(text.data[offset]))
        offset--;
    TokenList tokens = {0};
    bool encoded = encode_up_to(tokenizer, text, literal, offset, &tokens, error);
    *count = tokens.count;
    token_list_free(&tokens);
    return encoded;
}
