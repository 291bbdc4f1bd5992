/* The header is a line that names the state's column. But so may a title above it ("Sort by,Description") or a row
 * below it ("7,text,Hello"), and a wrong choice gives wrong rows. So the first such line is weighed against its
 * neighbours, and where they leave doubt the user is asked. */
#include <inttypes.h>

#include "input/rows/names.h"
#include "input/rows/table.h"

enum { HEADER_WITHIN_LINES = 100, TITLE_RECORDS = 10, CELLS_SHOWN = 12 };

typedef struct {
    size_t ahead;
    CsvDialect dialect;
    Record record;
} HeaderCandidate;

typedef struct {
    Lines *lines;
    Text column;
    Quoting quoting;
    Arena arena;
} HeaderSearch;

/* What the sample's other records say about a candidate. */
typedef struct {
    size_t below, fitting; /* the records below it, and those with as many cells */
    bool next_fits;
    bool recurs; /* another has the column's name in the same place, so that may be a value */
} HeaderEvidence;

static bool names_column(const HeaderSearch *search, const Record *record)
{
    return !record->fault && record_find(record, search->column) < record->count;
}

static bool has_number(const Record *record)
{
    for (size_t i = 0; i < record->count; i++)
        if (text_is_number(record->cells[i]))
            return true;
    return false;
}

/* With whichever delimiter gives the most cells, preferring those that show the column. */
static bool candidate_read(HeaderSearch *search, size_t ahead, HeaderCandidate *best, Error *error)
{
    static const char delimiters[] = {NO_DELIMITER, ',', ';', '\t', '|'};
    for (size_t i = 0, most = 0; i < sizeof delimiters; i++) {
        HeaderCandidate next = {.ahead = ahead, .dialect = {delimiters[i], search->quoting}};
        if (!record_parse(search->lines, ahead, next.dialect, &search->arena, &next.record, error))
            return false;
        size_t worth = 1 + next.record.count + (names_column(search, &next.record) ? SIZE_MAX / 2 : 0);
        if (worth > most) {
            most = worth;
            *best = next;
        }
    }
    return true;
}

static void cells_list(Buffer *text, const Record *record)
{
    size_t count = record->count > 0 ? size_min(record_width(record), CELLS_SHOWN) : 0;
    for (size_t i = 0; i < count; i++)
        buffer_printf(text, "%s\"%.*s\"", i ? ", " : "", QUOTED(record->cells[i]));
}

static bool fail_without_header(const HeaderSearch *search, const Record *shown, Error *error)
{
    const Lines *lines = search->lines;
    Buffer names = {0};
    cells_list(&names, shown);
    if (names.length == 0)
        error_set(error, DECISOR_ERROR_ARGUMENT, "%s holds no rows that can be read as CSV or JSON Lines",
                  lines->stream.name);
    else
        error_set(error, DECISOR_ERROR_ARGUMENT,
                  "%s has no header with a column \"%.*s\"; name the one that holds the text with --state-column. It "
                  "starts with %s",
                  lines->stream.name, QUOTED(search->column), buffer_text(&names).data);
    buffer_free(&names);
    return false;
}

static bool fail_between(const HeaderSearch *search, const HeaderCandidate *upper, const HeaderCandidate *lower,
                         Error *error)
{
    Buffer text = {0};
    for (size_t i = 0; i < 2; i++) {
        const HeaderCandidate *candidate = i ? lower : upper;
        buffer_printf(&text, "%sline %" PRIu64 " (", i ? " or " : "", search->lines->count + candidate->ahead + 1);
        cells_list(&text, &candidate->record);
        buffer_append_string(&text, ")");
    }
    error_set(error, DECISOR_ERROR_ARGUMENT, "%s: the header could be %s; choose with --header-line%s",
              search->lines->stream.name, buffer_text(&text).data,
              names_column(search, &upper->record) ? "" : ", or name the text's column with --state-column");
    buffer_free(&text);
    return false;
}

static bool evidence_find(const HeaderSearch *search, size_t ahead, const HeaderCandidate *candidate,
                          HeaderEvidence *evidence, Error *error)
{
    size_t column = record_find(&candidate->record, search->column);
    Arena arena = {0};
    Record record = {.lines = 1};
    bool ok = true;
    *evidence = (HeaderEvidence){0};
    for (; ok && record.lines > 0 && lines_are_in_sample(search->lines, ahead); ahead += record.lines) {
        arena_free(&arena);
        ok = record_parse(search->lines, ahead, candidate->dialect, &arena, &record, error);
        if (!ok || record_width(&record) == 0 || records_match(&record, &candidate->record))
            continue;
        evidence->recurs |= column < record.count && names_match(record.cells[column], search->column);
        if (ahead < candidate->ahead)
            continue;
        bool fits = record.count == candidate->record.count;
        evidence->next_fits |= fits && evidence->below == 0;
        evidence->below++;
        evidence->fitting += fits;
    }
    arena_free(&arena);
    return ok;
}

/* Lines right above it with as many cells may be the table's start. Titles too can be "Key,Value", so it takes more of
 * them where the candidate looks like a header and is narrow. */
static bool lines_above_check(HeaderSearch *search, const HeaderCandidate *above, const HeaderCandidate *header,
                              Error *error)
{
    size_t width = record_width(&header->record);
    size_t top = header->ahead;
    while (top > 0 && above[top - 1].dialect.delimiter == header->dialect.delimiter &&
           record_width(&above[top - 1].record) >= width)
        top--;
    HeaderEvidence evidence = {0};
    if (top < header->ahead && !evidence_find(search, header->ahead, header, &evidence, error))
        return false;
    size_t too_many = has_number(&header->record) || evidence.recurs ? 1 : width > 2 ? 2 : 5;
    return header->ahead - top < too_many || fail_between(search, &above[top], header, error);
}

static bool first_candidate_find(HeaderSearch *search, HeaderCandidate *header, Error *error)
{
    HeaderCandidate above[HEADER_WITHIN_LINES];
    Record shown = {0};
    for (size_t ahead = 0; ahead < HEADER_WITHIN_LINES && lines_are_in_sample(search->lines, ahead); ahead++) {
        if (!candidate_read(search, ahead, header, error))
            return false;
        if (header->record.lines == 0)
            break;
        if (names_column(search, &header->record))
            return lines_above_check(search, above, header, error);
        above[ahead] = *header;
        if (record_width(&shown) < 2 && record_width(&header->record) > record_width(&shown))
            shown = header->record;
    }
    return fail_without_header(search, &shown, error);
}

/* A later line that names the column takes over if it is wider than all above it and all below it agree. */
static bool alternative_compare(HeaderSearch *search, HeaderCandidate *header, const HeaderCandidate *alternative,
                                size_t widest, bool is_near, Error *error)
{
    size_t width = record_width(&alternative->record);
    bool is_wider = width > record_width(&header->record);
    if (!is_wider && (!is_near || has_number(&alternative->record)))
        return true;
    HeaderEvidence evidence;
    if (!evidence_find(search, header->ahead + header->record.lines, alternative, &evidence, error))
        return false;
    bool has_same_shape = alternative->dialect.delimiter == header->dialect.delimiter &&
                          alternative->record.count == header->record.count;
    bool has_same_place =
        record_find(&alternative->record, search->column) == record_find(&header->record, search->column);
    if ((!has_same_shape && !evidence.next_fits) || (!is_wider && evidence.recurs && !has_same_place))
        return true;
    if (width <= widest || has_number(&alternative->record) || evidence.recurs ||
        evidence.fitting < size_max(evidence.below, 2))
        return fail_between(search, header, alternative, error);
    *header = *alternative;
    return true;
}

static bool alternatives_compare(HeaderSearch *search, HeaderCandidate *header, Error *error)
{
    size_t widest = record_width(&header->record);
    size_t records = 0;
    for (size_t ahead = header->ahead + header->record.lines; lines_are_in_sample(search->lines, ahead);) {
        HeaderCandidate next = {.ahead = ahead, .dialect = header->dialect};
        if (!record_parse(search->lines, ahead, next.dialect, &search->arena, &next.record, error))
            return false;
        if (next.record.lines == 0)
            break;
        size_t width = record_width(&next.record);
        ahead += next.record.lines;
        bool may_differ = next.record.count != header->record.count || next.record.count == 1;
        if (may_differ && !candidate_read(search, next.ahead, &next, error))
            return false;
        if (names_column(search, &next.record) && !records_match(&next.record, &header->record) &&
            !alternative_compare(search, header, &next, widest, records < TITLE_RECORDS, error))
            return false;
        if (header->ahead == next.ahead) {
            ahead = next.ahead + next.record.lines;
            width = record_width(&next.record);
        }
        widest = size_max(widest, width);
        records += width > 0;
    }
    return true;
}

static bool chosen_line_read(HeaderSearch *search, uint64_t number, HeaderCandidate *header, Error *error)
{
    Lines *lines = search->lines;
    if (!lines_skip(lines, number - 1, error) || (lines->count < number && !candidate_read(search, 0, header, error)))
        return false;
    if (record_width(&header->record) == 0)
        return fail(error, DECISOR_ERROR_ARGUMENT, "%s has no header in line %" PRIu64 ", which --header-line names",
                    lines->stream.name, number);
    return names_column(search, &header->record) || fail_without_header(search, &header->record, error);
}

bool table_open(Table *table, Lines *lines, Text column, Error *error)
{
    HeaderSearch search = {.lines = lines, .column = column, .quoting = table->dialect.quoting};
    HeaderCandidate header = {0};
    bool ok = table->header_line
                  ? chosen_line_read(&search, table->header_line, &header, error)
                  : first_candidate_find(&search, &header, error) && alternatives_compare(&search, &header, error);
    arena_free(&search.arena);
    if (!ok || !record_parse(lines, header.ahead, header.dialect, &table->arena, &table->header, error))
        return false;
    table->dialect = header.dialect;
    table->header_line = lines->count + header.ahead + 1;
    lines_take(lines, header.ahead + table->header.lines);
    return true;
}
