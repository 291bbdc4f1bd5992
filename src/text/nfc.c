/* Nothing reaches across a stable character, so only the segments around unstable ones are decomposed, ordered and
 * composed again. Text that has none, as ASCII never does, is not even copied. */
#include "text/nfc.h"

#include <stdlib.h>

#include "text/unicode.h"

enum {
    SYLLABLE_BASE = 0xAC00,
    LEAD_BASE = 0x1100,
    VOWEL_BASE = 0x1161,
    TAIL_BASE = 0x11A7, /* tail 0 is no tail */
    LEAD_COUNT = 19,
    VOWEL_COUNT = 21,
    TAIL_COUNT = 28,
    SYLLABLE_COUNT = LEAD_COUNT * VOWEL_COUNT * TAIL_COUNT
};

typedef struct {
    uint32_t code_point;
    uint8_t order;   /* 0 for a starter */
    uint8_t sources; /* how many characters of the input it stands for; the first part of each carries the count */
} Character;

static void append_character(Buffer *characters, uint32_t code_point, bool is_first_part)
{
    unsigned order = unicode_order(code_point);
    Character *character = buffer_extend(characters, sizeof *character);
    if (character)
        *character = (Character){code_point, order >= UNICODE_FIRST_MARK ? (uint8_t)order : 0, is_first_part};
}

static int compare_numbers(uint32_t left, uint32_t right)
{
    return (left > right) - (left < right);
}

static int compare_decompositions(const void *left, const void *right)
{
    const UnicodeDecomposition *one = left, *other = right;
    return compare_numbers(one->code_point, other->code_point);
}

static int compare_compositions(const void *left, const void *right)
{
    const UnicodeComposition *one = left, *other = right;
    int order = compare_numbers(one->first, other->first);
    return order ? order : compare_numbers(one->second, other->second);
}

static void append_decomposed(Buffer *characters, uint32_t code_point)
{
    uint32_t syllable = code_point - SYLLABLE_BASE;
    if (syllable < SYLLABLE_COUNT) {
        append_character(characters, LEAD_BASE + syllable / TAIL_COUNT / VOWEL_COUNT, true);
        append_character(characters, VOWEL_BASE + syllable / TAIL_COUNT % VOWEL_COUNT, false);
        if (syllable % TAIL_COUNT)
            append_character(characters, TAIL_BASE + syllable % TAIL_COUNT, false);
        return;
    }
    UnicodeDecomposition key = {.code_point = code_point};
    const UnicodeDecomposition *found =
        bsearch(&key, unicode_decompositions, unicode_decomposition_count, sizeof key, compare_decompositions);
    if (!found) {
        append_character(characters, code_point, true);
        return;
    }
    for (size_t i = 0; i < found->count; i++)
        append_character(characters, unicode_decomposition_parts[found->start + i], i == 0);
}

/* A counting sort: stable, and linear however many marks there are. */
static void sort_marks(Character *marks, size_t count, Buffer *scratch)
{
    buffer_truncate(scratch, 0);
    Character *sorted = buffer_extend(scratch, count * sizeof *sorted);
    if (!sorted)
        return;
    size_t starts[UNICODE_ORDER_LIMIT + 1] = {0};
    for (size_t i = 0; i < count; i++)
        starts[marks[i].order + 1]++;
    for (size_t order = 1; order < UNICODE_ORDER_LIMIT; order++)
        starts[order] += starts[order - 1];
    for (size_t i = 0; i < count; i++)
        sorted[starts[marks[i].order]++] = marks[i];
    memcpy(marks, sorted, count * sizeof *sorted);
}

static void order_marks(Character *characters, size_t count, Buffer *scratch)
{
    for (size_t start = 0; start < count;) {
        bool in_order = true;
        size_t end = start + 1;
        for (; characters[start].order && end < count && characters[end].order; end++)
            in_order = in_order && characters[end - 1].order <= characters[end].order;
        if (!in_order)
            sort_marks(characters + start, end - start, scratch);
        start = end;
    }
}

/* 0 when the two do not compose. */
static uint32_t compose_pair(uint32_t first, uint32_t second)
{
    uint32_t lead = first - LEAD_BASE, vowel = second - VOWEL_BASE;
    if (lead < LEAD_COUNT && vowel < VOWEL_COUNT)
        return SYLLABLE_BASE + (lead * VOWEL_COUNT + vowel) * TAIL_COUNT;
    uint32_t syllable = first - SYLLABLE_BASE, tail = second - TAIL_BASE;
    if (syllable < SYLLABLE_COUNT && syllable % TAIL_COUNT == 0 && tail > 0 && tail < TAIL_COUNT)
        return first + tail;
    UnicodeComposition key = {.first = first, .second = second};
    const UnicodeComposition *found =
        bsearch(&key, unicode_compositions, unicode_composition_count, sizeof key, compare_compositions);
    return found ? found->composed : 0;
}

/* Composes in place and returns the new count. */
static size_t compose(Character *characters, size_t count)
{
    Character *starter = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        Character next = characters[i];
        bool reaches = starter && (starter == &characters[kept - 1] || characters[kept - 1].order < next.order);
        uint32_t composed = reaches ? compose_pair(starter->code_point, next.code_point) : 0;
        if (composed) {
            starter->code_point = composed;
            starter->sources = (uint8_t)(starter->sources + next.sources);
            continue;
        }
        if (next.order == 0)
            starter = &characters[kept];
        characters[kept++] = next;
    }
    return kept;
}

/* Appends a segment's normal form, and returns how many of those bytes come from before its byte `offset`.
 *
 * The reference traces characters by counting, not by identity: each output character takes the place of as many input
 * characters as it has sources and ends where the first of them does. One with no source ends with the last taken. */
static size_t append_segment(Normalizer *normalizer, Text segment, size_t offset)
{
    size_t sources_before = 0;
    buffer_truncate(&normalizer->characters, 0);
    for (size_t at = 0; at < segment.length;) {
        append_decomposed(&normalizer->characters, unicode_next(segment, &at));
        sources_before += at <= offset;
    }
    Character *characters = (Character *)normalizer->characters.data;
    size_t count = normalizer->characters.length / sizeof *characters;
    order_marks(characters, count, &normalizer->sorted);
    count = compose(characters, count);

    size_t taken = 0, bytes_before = 0;
    for (size_t i = 0; i < count; i++) {
        char bytes[4];
        size_t length = utf8_encode(characters[i].code_point, bytes);
        buffer_append(&normalizer->output, bytes, length);
        if (taken + (characters[i].sources > 0) <= sources_before)
            bytes_before += length;
        taken += characters[i].sources;
    }
    return bytes_before;
}

/* The start of the next segment that may change: the character before the first unstable one. Else the text's end. */
static size_t segment_start(Text text, size_t at)
{
    size_t previous = at;
    while (at < text.length) {
        size_t current = at;
        if ((uint8_t)text.data[at] < 0x80)
            at++;
        else if (unicode_order(unicode_next(text, &at)) != UNICODE_STABLE)
            return previous;
        previous = current;
    }
    return at;
}

static size_t segment_end(Text text, size_t at)
{
    unicode_next(text, &at);
    size_t next = at;
    while (next < text.length && unicode_order(unicode_next(text, &next)) != UNICODE_STABLE)
        at = next;
    return at;
}

bool nfc_normalize(Normalizer *normalizer, Text *text, size_t *offset, Error *error)
{
    Text input = *text;
    size_t start = segment_start(input, 0);
    if (start == input.length)
        return true;

    Buffer *output = &normalizer->output;
    buffer_truncate(output, 0);
    size_t moved = SIZE_MAX;
    for (size_t at = 0; at < input.length; start = segment_start(input, at)) {
        if (*offset >= at && *offset < start)
            moved = output->length + (*offset - at);
        buffer_append(output, input.data + at, start - at);
        if (start == input.length)
            break;
        at = segment_end(input, start);
        size_t written = output->length;
        size_t bytes_before = append_segment(normalizer, (Text){input.data + start, at - start}, *offset - start);
        if (*offset >= start && *offset < at)
            moved = written + bytes_before;
    }
    if (output->failed || normalizer->characters.failed || normalizer->sorted.failed)
        return fail_memory(error);
    *text = buffer_text(output);
    *offset = moved;
    return true;
}

void normalizer_free(Normalizer *normalizer)
{
    buffer_free(&normalizer->output);
    buffer_free(&normalizer->characters);
    buffer_free(&normalizer->sorted);
}
