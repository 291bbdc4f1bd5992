/* The header is a line that names the state's column. But so may a title above it ("Sort by,Description") or a row
 * below it ("7,text,Hello"), and a wrong choice gives wrong rows. So the first such line is weighed against its
 * neighbours, and where they leave doubt the user is asked. */
#include <inttypes.h>

#include "input/rows/names.h"
#include "input/rows/table.h"

enum { HEADER_WITHIN_LINES = 100, TITLE_RECORDS = 10, CELLS_SHOWN = 12 };

typedef struct {
    size_t ahead;
    Dialect dialect;
    Record record;
} Candidate;

typedef struct {
    Lines *lines;
    Text column;
    Quoting quoting;
    Arena arena;
} Search;

/* What the sample's other records say about a candidate. */
typedef struct {
    size_t below, fitting; /* the records below it, and those with as many cells */
    bool next_fits;
    bool recurs; /* another has the column's name in the same place, so that may be a value */
} Support;

static bool names_column(const Search *search, const Record *record)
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
static bool candidate_read(Search *search, size_t ahead, Candidate *best, Error *error)
{
    static const char delimiters[] = {NO_DELIMITER, ',', ';', '\t', '|'};
    for (size_t i = 0, most = 0; i < sizeof delimiters; i++) {
        Candidate next = {.ahead = ahead, .dialect = {delimiters[i], search->quoting}};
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

static bool fail_without_header(const Search *search, const Record *shown, Error *error)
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

static bool fail_between(const Search *search, const Candidate *upper, const Candidate *lower, Error *error)
{
    Buffer text = {0};
    for (size_t i = 0; i < 2; i++) {
        const Candidate *candidate = i ? lower : upper;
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

static bool support_find(const Search *search, size_t ahead, const Candidate *candidate, Support *support, Error *error)
{
    size_t column = record_find(&candidate->record, search->column);
    Arena arena = {0};
    Record record = {.lines = 1};
    bool ok = true;
    *support = (Support){0};
    for (; ok && record.lines > 0 && lines_are_in_sample(search->lines, ahead); ahead += record.lines) {
        arena_free(&arena);
        ok = record_parse(search->lines, ahead, candidate->dialect, &arena, &record, error);
        if (!ok || record_width(&record) == 0 || records_match(&record, &candidate->record))
            continue;
        support->recurs |= column < record.count && names_match(record.cells[column], search->column);
        if (ahead < candidate->ahead)
            continue;
        bool fits = record.count == candidate->record.count;
        support->next_fits |= fits && support->below == 0;
        support->below++;
        support->fitting += fits;
    }
    arena_free(&arena);
    return ok;
}

/* Lines right above it with as many cells may be the table's start. Titles too can be "Key,Value", so it takes more of
 * them where the candidate looks like a header and is narrow. */
static bool lines_above_check(Search *search, const Candidate *above, const Candidate *header, Error *error)
{
    size_t width = record_width(&header->record);
    size_t top = header->ahead;
    while (top > 0 && above[top - 1].dialect.delimiter == header->dialect.delimiter &&
           record_width(&above[top - 1].record) >= width)
        top--;
    Support support = {0};
    if (top < header->ahead && !support_find(search, header->ahead, header, &support, error))
        return false;
    size_t too_many = has_number(&header->record) || support.recurs ? 1 : width > 2 ? 2 : 5;
    return header->ahead - top < too_many || fail_between(search, &above[top], header, error);
}

static bool first_candidate_find(Search *search, Candidate *header, Error *error)
{
    Candidate above[HEADER_WITHIN_LINES];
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
static bool rival_weigh(Search *search, Candidate *header, const Candidate *rival, size_t widest, bool is_near,
                        Error *error)
{
    size_t width = record_width(&rival->record);
    bool is_wider = width > record_width(&header->record);
    if (!is_wider && (!is_near || has_number(&rival->record)))
        return true;
    Support support;
    if (!support_find(search, header->ahead + header->record.lines, rival, &support, error))
        return false;
    bool has_same_shape =
        rival->dialect.delimiter == header->dialect.delimiter && rival->record.count == header->record.count;
    bool has_same_place = record_find(&rival->record, search->column) == record_find(&header->record, search->column);
    if ((!has_same_shape && !support.next_fits) || (!is_wider && support.recurs && !has_same_place))
        return true;
    if (width <= widest || has_number(&rival->record) || support.recurs || support.fitting < size_max(support.below, 2))
        return fail_between(search, header, rival, error);
    *header = *rival;
    return true;
}

static bool rivals_weigh(Search *search, Candidate *header, Error *error)
{
    size_t widest = record_width(&header->record);
    size_t records = 0;
    for (size_t ahead = header->ahead + header->record.lines; lines_are_in_sample(search->lines, ahead);) {
        Candidate next = {.ahead = ahead, .dialect = header->dialect};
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
            !rival_weigh(search, header, &next, widest, records < TITLE_RECORDS, error))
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

static bool chosen_line_read(Search *search, uint64_t number, Candidate *header, Error *error)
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
    Search search = {.lines = lines, .column = column, .quoting = table->dialect.quoting};
    Candidate header = {0};
    bool ok = table->header_line
                  ? chosen_line_read(&search, table->header_line, &header, error)
                  : first_candidate_find(&search, &header, error) && rivals_weigh(&search, &header, error);
    arena_free(&search.arena);
    if (!ok || !record_parse(lines, header.ahead, header.dialect, &table->arena, &table->header, error))
        return false;
    table->dialect = header.dialect;
    table->header_line = lines->count + header.ahead + 1;
    lines_take(lines, header.ahead + table->header.lines);
    return true;
}
