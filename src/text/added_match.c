/* The sorted tokens serve as a trie: those that share a prefix are a range, which each further byte narrows. */
#include "text/added_match.h"

/* Among tokens that agree on `depth` bytes, the first whose next byte is at least `byte`. */
static size_t lower_bound(const TokenizerTables *tables, size_t start, size_t end, size_t depth, unsigned byte)
{
    const char *text = tables_text(tables);
    while (start < end) {
        size_t middle = start + (end - start) / 2;
        const SpelledToken *token = &tables_added(tables)[middle];
        if (token->text_length <= depth || (uint8_t)text[token->text_start + depth] < byte)
            start = middle + 1;
        else
            end = middle;
    }
    return start;
}

/* The longest token that `text` begins with, among those that share its first byte. */
static const SpelledToken *longest_prefix(const TokenizerTables *tables, size_t start, size_t end, Text text)
{
    const SpelledToken *longest = NULL;
    for (size_t depth = 1; start < end; depth++) {
        if (tables_added(tables)[start].text_length == depth)
            longest = &tables_added(tables)[start];
        if (depth == text.length)
            break;
        unsigned byte = (uint8_t)text.data[depth];
        start = lower_bound(tables, start, end, depth, byte);
        end = lower_bound(tables, start, end, depth, byte + 1);
    }
    return longest;
}

AddedMatch added_match(const TokenizerTables *tables, AddedStage stage, Text text, size_t from)
{
    for (size_t at = from; at < text.length; at++) {
        uint8_t byte = (uint8_t)text.data[at];
        size_t start = tables->added_ranges[stage][byte].start, end = tables->added_ranges[stage][byte].end;
        const SpelledToken *token = longest_prefix(tables, start, end, (Text){text.data + at, text.length - at});
        if (token)
            return (AddedMatch){at, at + token->text_length, token->id};
    }
    return (AddedMatch){text.length, text.length, NO_TOKEN};
}
