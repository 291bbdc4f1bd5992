/* Much TSV, and CSV that was joined by hand, has no quoting. There a text that starts with a quote and a later one that
 * ends with one look like one cell of many lines. What tells them apart is whether those lines, without quoting, are
 * rows like the first; or else, whether the file has other quotes that no CSV writer would have left. */
#include "input/rows/table.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "input/rows/names.h"

/* Of the lines after the first, without the blank ones. */
typedef struct {
    size_t lines;
    size_t alike;   /* have the header's cells, and a number where the first has one */
    size_t fitting; /* have the header's cells, and nothing speaks for or against them */
    size_t unlike;  /* have the header's cells, and a word where the first has a number */
    size_t counted; /* carry on the first's numbering */
} RowEvidence;

static bool line_split(const Table *table, Lines *lines, size_t ahead, Arena *arena, Record *record, Error *error)
{
    return record_parse(lines, ahead, (CsvDialect){table->dialect.delimiter, QUOTING_NONE}, arena, record, error);
}

static size_t quote_column(const Record *line)
{
    size_t column = line->count;
    while (column > 0 && line->cells[column - 1].data[0] != '"')
        column--;
    return column - (column > 0);
}

/* Whether its first cell is that of `first`, such as 7 or T7, with `steps` added. */
static bool numbering_continues(const Record *first, const Record *line, size_t steps)
{
    if (first->count == 0 || line->count == 0)
        return false;
    const char *from = first->cells[0].data, *to = line->cells[0].data;
    size_t prefix = strcspn(from, "0123456789 \"");
    char *from_end = NULL, *to_end = NULL;
    return from[prefix] >= '0' && strncmp(from, to, prefix) == 0 &&
           strtoull(from + prefix, &from_end, 10) + steps == strtoull(to + prefix, &to_end, 10) && !*from_end &&
           !*to_end;
}

static void evidence_add(RowEvidence *evidence, const Table *table, const Record *first, const Record *line)
{
    bool is_indented = line->cells[0].length == 0 && first->cells[0].length > 0;
    if (line->count != table->header.count || (is_indented && line->count == 2))
        return;
    size_t quoted = quote_column(first);
    bool agrees = false;
    bool differs = is_indented;
    for (size_t i = 0; i < size_min(first->count, line->count); i++) {
        if (i == quoted || !text_is_number(first->cells[i]))
            continue;
        agrees |= text_is_number(line->cells[i]);
        differs |= line->cells[i].length > 0 && !text_is_number(line->cells[i]);
    }
    evidence->alike += agrees;
    evidence->unlike += !agrees && differs;
    evidence->fitting += !agrees && !differs;
    evidence->counted += numbering_continues(first, line, evidence->lines);
}

/* Tabs are rare in text, and commas are not: "12, High Street" must stay a line of its cell. */
static bool is_prose(const Table *table, const Line *line)
{
    const char *delimiter = strchr(buffer_text(&line->text).data, table->dialect.delimiter);
    return delimiter && delimiter[0] != '\t' && delimiter[1] == ' ';
}

static bool evidence_find(const Table *table, Lines *lines, size_t ahead, size_t count, const Record *first,
                          RowEvidence *evidence, Error *error)
{
    Arena arena = {0};
    Record line = {0};
    bool ok = true;
    for (size_t i = 1; ok && i < count; i++) {
        arena_free(&arena);
        const Line *text = NULL;
        ok = line_split(table, lines, ahead + i, &arena, &line, error) && lines_peek(lines, ahead + i, &text, error);
        if (!ok || record_width(&line) == 0)
            continue;
        evidence->lines++;
        if (!is_prose(table, text))
            evidence_add(evidence, table, first, &line);
    }
    /* A cell may hold a list or a table. It does if the next row has the number after the first's. */
    if (ok && evidence->counted + evidence->unlike > 0 &&
        (ok = line_split(table, lines, ahead + count, &arena, &line, error)) && line.lines > 0) {
        if (numbering_continues(first, &line, 1))
            evidence->counted = 0;
        else
            evidence->fitting += evidence->unlike;
    }
    arena_free(&arena);
    return ok;
}

static bool fail_ambiguous(const Lines *lines, size_t ahead, const Record *record, const Record *first, Error *error)
{
    uint64_t line = lines->count + ahead + 1;
    return fail(error, DECISOR_ERROR_ARGUMENT,
                "%s, line %" PRIu64 ": the quote that starts `%.*s` closes in line %" PRIu64
                ", but the lines between look like rows; give --quoting none if quotes are only text, or --quoting "
                "csv if this is one cell",
                lines->stream.name, line, QUOTED(first->cells[quote_column(first)]), line + record->lines - 1);
}

/* For a record of several lines, of which `first` is the first without quoting. */
static bool quote_classify(const Table *table, Lines *lines, size_t ahead, Record *record, const Record *first,
                           bool *is_stray, Error *error)
{
    RowEvidence found = {0};
    if (!evidence_find(table, lines, ahead, record->lines, first, &found, error))
        return false;
    bool is_tsv = table->dialect.delimiter == '\t';
    bool is_whole = first->count == table->header.count;
    bool is_numbered = found.lines > 0 && found.counted == found.lines;
    size_t rows = found.alike + found.fitting;
    record->may_be_rows = is_whole && rows > 0 && rows == found.lines;
    *is_stray = is_numbered && is_whole && (is_tsv || found.lines > 1);
    bool is_likely = is_tsv ? (is_whole || rows > 1) && (2 * rows > found.lines || 2 * found.alike >= found.lines)
                            : is_whole && (is_numbered || (found.alike == found.lines && found.lines > 1));
    return *is_stray || rows == 0 || !is_likely || fail_ambiguous(lines, ahead, record, first, error);
}

/* In TSV a stray quote is text. Elsewhere it is a fault, and the line's cells are only kept. */
static bool stray_quote_repair(const Table *table, Lines *lines, size_t ahead, Arena *arena, Record *record,
                               Error *error)
{
    size_t columns = table->header.count;
    bool is_tsv = table->dialect.delimiter == '\t';
    bool is_stray = record->fault == unclosed_quote;
    bool may_be_stray = table->dialect.quoting == QUOTING_DEFAULT && columns > 1 && !record->fault &&
                        (record->lines > 1 || (is_tsv && record->lines == 1 && record->count < columns));
    Record first;
    if (!is_stray && !may_be_stray)
        return true;
    if (!line_split(table, lines, ahead, arena, &first, error))
        return false;
    if (may_be_stray && record->lines == 1)
        is_stray = first.count == columns;
    else if (may_be_stray && !quote_classify(table, lines, ahead, record, &first, &is_stray, error))
        return false;
    if (!is_stray)
        return true;
    *record = first;
    record->has_bare_quote = true;
    if (!is_tsv || first.count != columns || table->dialect.quoting == QUOTING_CSV)
        record->fault = unclosed_quote;
    return true;
}

bool table_peek(const Table *table, Lines *lines, size_t ahead, Arena *arena, Record *record, Error *error)
{
    if (!record_parse(lines, ahead, table->dialect, arena, record, error) ||
        !stray_quote_repair(table, lines, ahead, arena, record, error))
        return false;
    record->may_be_rows |= table->header.count == 1 && record->lines > 1 && table->dialect.quoting == QUOTING_DEFAULT;
    if (record_width(record) > table->header.count && !record->fault)
        record->fault = "more cells than the header has; put text that holds the delimiter in double quotes";
    return true;
}

bool table_has_row(const Table *table, const Record *record)
{
    return record->fault ||
           (record_width(record) > 0 && (table->header.count == 1 || !records_match(record, &table->header)));
}

/* As where files were joined. */
static bool record_reorders_header(const Table *table, const Record *record)
{
    size_t width = record_width(record);
    for (size_t i = 0; i < width; i++)
        if (record_find(&table->header, record->cells[i]) == table->header.count ||
            record_find(record, record->cells[i]) != i)
            return false;
    return width > 1 && width == record_width(&table->header);
}

/* The two signs may lie far apart, in either order. */
static bool quotes_check(Table *table, const Lines *lines, const Record *record, Error *error)
{
    uint64_t line = lines->count - record->lines + 1;
    if (record->has_bare_quote && table->bare_quote_line == 0)
        table->bare_quote_line = line;
    for (size_t i = 0; record->may_be_rows && table->ambiguous.line == 0 && i < record->count; i++) {
        Text start = {record->cells[i].data, strcspn(record->cells[i].data, "\r\n")};
        if (start.length == record->cells[i].length)
            continue;
        table->ambiguous.line = line;
        table->ambiguous.last_line = lines->count;
        (void)snprintf(table->ambiguous.start, sizeof table->ambiguous.start, "%.*s", QUOTED(start));
    }
    return table->ambiguous.line == 0 || table->bare_quote_line == 0 ||
           fail(error, DECISOR_ERROR_ARGUMENT,
                "%s, line %" PRIu64 ": the quote that starts `\"%s` closes in line %" PRIu64 ", but line %" PRIu64
                " has a quote that is only text; give --quoting none if all are, or --quoting csv if this is one cell",
                lines->stream.name, table->ambiguous.line, table->ambiguous.start, table->ambiguous.last_line,
                table->bare_quote_line);
}

bool table_read(Table *table, Lines *lines, Arena *arena, Record *record, Error *error)
{
    do {
        arena_free(arena);
        if (!table_peek(table, lines, 0, arena, record, error))
            return false;
        lines_take(lines, record->lines);
    } while (record->lines > 0 && !table_has_row(table, record));
    if (!quotes_check(table, lines, record, error))
        return false;
    return !record_reorders_header(table, record) ||
           fail(error, DECISOR_ERROR_ARGUMENT,
                "%s, line %" PRIu64 ": the header again, with its columns in another order; split the file there",
                lines->stream.name, lines->count - record->lines + 1);
}
