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

typedef struct {
    const TokenizerTables *tables;
    TokenList *tokens;
    Normalizer normalizer;
    Merger merger;
} Encoder;

typedef bool EncodeStep(Encoder *encoder, Text text, size_t limit, Error *error);

static bool encode_pieces(Encoder *encoder, Text text, size_t limit, Error *error)
{
    bool is_qwen2 = encoder->tables->tokenizer_class == TOKENIZER_QWEN2;
    for (size_t at = 0; at < size_min(text.length, limit);) {
        size_t end = is_qwen2 ? split_qwen2(text, at) : split_gpt2(text, at);
        Text piece = {text.data + at, end - at};
        if (!bpe_encode(&encoder->merger, encoder->tables, piece, limit - at, encoder->tokens, error))
            return false;
        at = end;
    }
    return true;
}

/* Gives the ids of one stage's added tokens, and hands the text between them to `between`. */
static bool encode_added(Encoder *encoder, AddedStage stage, EncodeStep *between, Text text, size_t limit, Error *error)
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

static bool encode_normalized(Encoder *encoder, Text text, size_t limit, Error *error)
{
    if (encoder->tables->tokenizer_class == TOKENIZER_QWEN2 &&
        !nfc_normalize(&encoder->normalizer, &text, &limit, error))
        return false;
    return encode_added(encoder, ADDED_NORMALIZED, encode_pieces, text, limit, error);
}

static bool encode_up_to(const Tokenizer *tokenizer, Text text, size_t limit, TokenList *tokens, Error *error)
{
    Encoder encoder = {.tables = tokenizer->tables, .tokens = tokens};
    size_t count = tokens->count;
    bool encoded = encode_added(&encoder, ADDED_RAW, encode_normalized, text, limit, error);
    if (!encoded)
        tokens->count = count;
    normalizer_free(&encoder.normalizer);
    merger_free(&encoder.merger);
    return encoded;
}

bool tokenizer_encode(const Tokenizer *tokenizer, Text text, TokenList *tokens, Error *error)
{
    return encode_up_to(tokenizer, text, text.length, tokens, error);
}

bool tokenizer_count_before(const Tokenizer *tokenizer, Text text, size_t offset, size_t *count, Error *error)
{
    /* A token that holds part of a character ends where the character does. */
    while (offset > 0 && offset < text.length && is_continuation_byte(text.data[offset]))
        offset--;
    TokenList tokens = {0};
    bool encoded = encode_up_to(tokenizer, text, offset, &tokens, error);
    *count = tokens.count;
    token_list_free(&tokens);
    return encoded;
}
