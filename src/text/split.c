/* The first two characters decide which alternative of a pattern matches, so nothing backtracks. Only a run of white
 * space is read more than once, and it gives at most three pieces. */
#include "text/split.h"

#include "text/unicode.h"

enum { LONG_S = 0x17F }; /* folds to "s" */

static bool is_line_break(char byte)
{
    return byte == '\r' || byte == '\n';
}

/* The end of the text counts as a space, which no alternative looks ahead for. */
static UnicodeKind kind_at(Text text, size_t at)
{
    return at < text.length ? unicode_kind(unicode_next(text, &at)) : UNICODE_SPACE;
}

static size_t run_end(Text text, size_t at, UnicodeKind kind)
{
    size_t next = at;
    while (next < text.length && unicode_kind(unicode_next(text, &next)) == kind)
        at = next;
    return at;
}

static uint32_t next_letter(Text text, size_t *at, bool ignore_case)
{
    uint32_t letter = *at < text.length ? unicode_next(text, at) : 0;
    if (ignore_case && letter >= 'A' && letter <= 'Z')
        return letter - 'A' + 'a';
    return ignore_case && letter == LONG_S ? 's' : letter;
}

/* 's|'t|'re|'ve|'m|'ll|'d, or 0 when there is none. */
static size_t contraction_end(Text text, size_t start, bool ignore_case)
{
    if (text.data[start] != '\'')
        return 0;
    size_t at = start + 1;
    uint32_t first = next_letter(text, &at, ignore_case);
    if (first == 's' || first == 't' || first == 'm' || first == 'd')
        return at;
    uint32_t second = next_letter(text, &at, ignore_case);
    return ((first == 'r' || first == 'v') && second == 'e') || (first == 'l' && second == 'l') ? at : 0;
}

/* \s+(?!\S)|\s+ on the spaces from `start` to `end`: the last of several is left for the word that follows. */
static size_t spaces_end(Text text, size_t start, size_t end)
{
    if (end == text.length)
        return end;
    size_t last = end - 1;
    while (last > start && is_continuation_byte(text.data[last]))
        last--;
    return last > start ? last : end;
}

size_t split_qwen2(Text text, size_t start)
{
    size_t end = contraction_end(text, start, true);
    if (end)
        return end;

    size_t second = start;
    UnicodeKind kind = unicode_kind(unicode_next(text, &second));
    if (kind == UNICODE_NUMBER)
        return second;
    UnicodeKind following = kind_at(text, second);
    if (kind == UNICODE_LETTER || (following == UNICODE_LETTER && !is_line_break(text.data[start])))
        return run_end(text, second, UNICODE_LETTER);

    if (kind == UNICODE_OTHER || (following == UNICODE_OTHER && text.data[start] == ' ')) {
        end = run_end(text, second, UNICODE_OTHER);
        while (end < text.length && is_line_break(text.data[end]))
            end++;
        return end;
    }

    end = run_end(text, second, UNICODE_SPACE);
    for (size_t at = end; at > start; at--)
        if (is_line_break(text.data[at - 1]))
            return at;
    return spaces_end(text, start, end);
}

size_t split_llama3(Text text, size_t start)
{
    size_t end = start;
    for (int digits = 0; digits < 3 && kind_at(text, end) == UNICODE_NUMBER; digits++)
        (void)unicode_next(text, &end);
    return end > start ? end : split_qwen2(text, start);
}

size_t split_gpt2(Text text, size_t start)
{
    size_t end = contraction_end(text, start, false);
    if (end)
        return end;

    size_t second = start;
    UnicodeKind kind = unicode_kind(unicode_next(text, &second));
    if (text.data[start] == ' ')
        kind = kind_at(text, second);
    end = run_end(text, second, kind);
    return kind == UNICODE_SPACE ? spaces_end(text, start, end) : end;
}
