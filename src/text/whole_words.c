#include "text/whole_words.h"

#include <stdlib.h>

#include "text/bpe.h"
#include "text/unicode.h"

enum { SPELLING_LIMIT = 0x200 }; /* above every byte's code point */

/* False when the token has a character that spells no byte; no piece can then equal it. */
static bool bytes_unspell(const int16_t byte_of[SPELLING_LIMIT], Text token, Buffer *bytes)
{
    buffer_truncate(bytes, 0);
    for (size_t at = 0; at < token.length;) {
        uint32_t code_point = unicode_next(token, &at);
        if (code_point >= SPELLING_LIMIT || byte_of[code_point] < 0)
            return false;
        buffer_append(bytes, &(uint8_t){(uint8_t)byte_of[code_point]}, 1);
    }
    return token.length > 0;
}

static int words_compare(const void *left, const void *right)
{
    return text_compare(((const WholeWord *)left)->bytes, ((const WholeWord *)right)->bytes);
}

bool whole_words_list(WholeWordList *list, Arena *arena, const Json *vocabulary, const TokenizerTables *tables,
                      Error *error)
{
    *list = (WholeWordList){.words = arena_array(arena, WholeWord, vocabulary->count)};
    if (!list->words)
        return fail_memory(error);
    uint32_t spellings[256];
    int16_t byte_of[SPELLING_LIMIT];
    byte_spellings(spellings);
    memset(byte_of, -1, sizeof byte_of);
    for (size_t byte = 0; byte < 256; byte++)
        byte_of[spellings[byte]] = (int16_t)byte;

    Buffer bytes = {0};
    Merger merger = {0};
    TokenList merged = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < vocabulary->count; i++) {
        uint64_t id = 0;
        const JsonMember *token = &vocabulary->members[i];
        if (!json_to_uint64(&token->value, &id) || !bytes_unspell(byte_of, token->key, &bytes))
            continue;
        merged.count = 0;
        ok = buffer_check(&bytes, error) && bpe_encode(&merger, tables, buffer_text(&bytes), SIZE_MAX, &merged, error);
        if (!ok || (merged.count == 1 && merged.ids[0] == id))
            continue;
        const char *kept = arena_copy(arena, buffer_text(&bytes));
        list->words[list->count++] = (WholeWord){{kept, bytes.length}, (uint32_t)id};
        ok = kept || fail_memory(error);
    }
    if (ok)
        qsort(list->words, list->count, sizeof *list->words, words_compare);
    buffer_free(&bytes);
    merger_free(&merger);
    token_list_free(&merged);
    return ok;
}

uint32_t whole_word_find(const TokenizerTables *tables, Text piece)
{
    for (size_t low = 0, high = tables->word_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        SpelledToken word = tables_words(tables)[middle];
        int order = text_compare(piece, (Text){tables_text(tables) + word.text_start, word.text_length});
        if (order == 0)
            return word.id;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return NO_TOKEN;
}
