#include "rows/table.h"

#include <csv.h>

#include "rows/names.h"

enum { HEADER_WITHIN_LINES = 100, MAX_RECORD_LINES = 100000, NO_DELIMITER = 0x1F };

typedef struct {
    Arena *arena;
    Buffer cells;
    bool has_ended;
} Parse;

static void cell_add(void *bytes, size_t length, void *context)
{
    Parse *parse = context;
    const char *copy = arena_copy(parse->arena, (Text){bytes, length});
    if (copy && !parse->has_ended)
        buffer_append(&parse->cells, &(Text){copy, length}, sizeof(Text));
}

static void record_end(int terminator, void *context)
{
    (void)terminator;
    ((Parse *)context)->has_ended = true;
}

/* Strictly, but for a quote inside a cell that did not start with one, as in 5" disk. */
static bool line_parse(struct csv_parser *parser, Text text, Parse *parse)
{
    for (size_t done = 0;; done++) {
        csv_set_opts(parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
        done += csv_parse(parser, text.data + done, text.length - done, cell_add, record_end, parse);
        parse->cells.failed |= done < text.length && csv_error(parser) != CSV_EPARSE;
        if (done == text.length || parser->quoted || parse->cells.failed)
            return done == text.length;
        csv_set_opts(parser, CSV_REPALL_NL);
        csv_parse(parser, text.data + done, 1, cell_add, record_end, parse);
    }
}

/* Takes no lines. With a `quote` of 0, a record is one line. */
static bool record_parse(Lines *lines, char delimiter, char quote, Arena *arena, Record *record, Error *error)
{
    static const char unclosed[] = "a quoted cell is not closed properly; double any quote inside it";
    struct csv_parser parser;
    Parse parse = {.arena = arena};
    const Line *line = NULL;
    bool ok = true;
    *record = (Record){0};
    csv_init(&parser, 0);
    csv_set_delim(&parser, (unsigned char)delimiter);
    csv_set_quote(&parser, quote ? (unsigned char)quote : 0xFF); /* which UTF-8 never holds */
    csv_set_blk_size(&parser, 1 << 12);
    for (size_t bytes = 0;
         !parse.has_ended && record->fault != unclosed && (ok = lines_peek(lines, record->lines, &line, error));) {
        if (!line) {
            record->fault = csv_fini(&parser, cell_add, record_end, &parse) == 0 ? record->fault : unclosed;
            break;
        }
        bytes += line->text.length;
        record->fault = record->fault ? record->fault : line->fault;
        parse.has_ended = line->fault && line->text.length > MAX_ROW_BYTES / 2;
        if (!line_parse(&parser, buffer_text(&line->text), &parse) || ++record->lines > MAX_RECORD_LINES ||
            bytes > MAX_ROW_BYTES)
            record->fault = unclosed;
    }
    csv_free(&parser);
    record->lines = record->fault == unclosed ? 1 : record->lines;
    record->count = record->fault == unclosed ? 0 : parse.cells.length / sizeof(Text);
    record->cells = arena_array(arena, Text, record->count);
    if (record->cells && record->count > 0)
        memcpy(record->cells, parse.cells.data, parse.cells.length);
    ok = ok && buffer_check(&parse.cells, error) && (!arena->failed || fail_memory(error));
    buffer_free(&parse.cells);
    return ok;
}

static bool record_is_blank(const Record *record)
{
    for (size_t i = 0; i < record->count; i++)
        if (text_trimmed(record->cells[i]).length > 0)
            return false;
    return !record->fault;
}

static bool record_names(const Record *record, Text column)
{
    for (size_t i = 0; !record->fault && i < record->count; i++)
        if (names_match(record->cells[i], column))
            return true;
    return false;
}

/* Reads the next record with whichever delimiter gives the most cells, preferring those that show `column`. */
static bool header_try(Table *table, Lines *lines, Text column, Error *error)
{
    static const char delimiters[] = {NO_DELIMITER, ',', ';', '\t', '|'};
    size_t best = 0;
    table->header = (Record){0};
    for (size_t i = 0; i < sizeof delimiters; i++) {
        Record record;
        if (!record_parse(lines, delimiters[i], '"', &table->arena, &record, error))
            return false;
        size_t worth = 1 + record.count + (record_names(&record, column) ? SIZE_MAX / 2 : 0);
        if (worth > best) {
            best = worth;
            table->header = record;
            table->delimiter = delimiters[i];
        }
    }
    return true;
}

static bool fail_without_header(const Lines *lines, const Record *widest, Text column, Error *error)
{
    Buffer names = {0};
    for (size_t i = 0; i < size_min(widest->count, 12); i++)
        buffer_printf(&names, "%s\"%.*s\"", i ? ", " : "", QUOTED(widest->cells[i]));
    if (widest->count == 0)
        error_set(error, DECISOR_ERROR_ARGUMENT, "%s holds no rows that can be read as CSV or JSON Lines",
                  lines->stream.name);
    else
        error_set(error, DECISOR_ERROR_ARGUMENT,
                  "%s has no header with a column \"%.*s\"; name the one that holds the text with --state-column. It "
                  "starts with %s",
                  lines->stream.name, QUOTED(column), buffer_text(&names).data);
    buffer_free(&names);
    return false;
}

bool table_open(Table *table, Lines *lines, Text column, Error *error)
{
    Record shown = {0};
    while (lines->count < HEADER_WITHIN_LINES) {
        if (!header_try(table, lines, column, error))
            return false;
        Record *header = &table->header;
        if (header->lines == 0)
            break;
        if (record_names(header, column)) {
            lines_take(lines, header->lines);
            return true;
        }
        if (shown.count < 2 && header->count > shown.count && !record_is_blank(header))
            shown = *header;
        lines_take(lines, 1);
    }
    return fail_without_header(lines, &shown, column, error);
}

static bool record_is_header(const Table *table, const Record *record)
{
    size_t same = 0;
    while (same < size_min(record->count, table->header.count) &&
           text_compare(record->cells[same], table->header.cells[same]) == 0)
        same++;
    return same > 1 && same == record->count && same == table->header.count;
}

/* Plain TSV has no quoting, so there a quote that makes no sense is text. Elsewhere the line's cells are only kept. */
static bool record_reread(const Table *table, Lines *lines, Arena *arena, Record *record, Error *error)
{
    const char *fault = record->fault;
    if (!record_parse(lines, table->delimiter, 0, arena, record, error))
        return false;
    if (table->delimiter != '\t' || record->count != table->header.count)
        record->fault = fault;
    return true;
}

bool table_read(const Table *table, Lines *lines, Arena *arena, Record *record, Error *error)
{
    do {
        arena_free(arena);
        if (!record_parse(lines, table->delimiter, '"', arena, record, error) ||
            (record->fault && record->count == 0 && !record_reread(table, lines, arena, record, error)))
            return false;
        lines_take(lines, record->lines);
    } while (record->lines > 0 && (record_is_blank(record) || record_is_header(table, record)));
    while (record->count > table->header.count && record->cells[record->count - 1].length == 0)
        record->count--;
    if (record->count > table->header.count && !record->fault)
        record->fault = "more cells than the header has; put text that holds the delimiter in double quotes";
    return true;
}
