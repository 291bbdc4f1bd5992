/* CSV and TSV, a record at a time. */
#ifndef DECISOR_INPUT_ROWS_TABLE_H
#define DECISOR_INPUT_ROWS_TABLE_H

#include "input/rows/record.h"

/* Starts zeroed, but for what the user chose: the quoting and the header's line. */
typedef struct {
    CsvDialect dialect;
    uint64_t header_line; /* from 1 */
    Record header;
    uint64_t bare_quote_line; /* the first row that has one, or 0 */
    struct {
        uint64_t line, last_line;
        char start[64];
    } ambiguous; /* the first row that may be several; `line` is 0 without one */
    Arena arena;
} Table;

/* header.c: finds the delimiter and the header, which has a cell named `column`, and takes the lines to its end. */
bool table_open(Table *table, Lines *lines, Text column, Error *error);

/* The record that starts `ahead` lines on. One with a bad quote is only its first line, so that it cannot swallow the
 * rows after it. Fails where a quote could as well be stray as not. */
bool table_peek(const Table *table, Lines *lines, size_t ahead, Arena *arena, Record *record, Error *error);

/* Whether a record is neither blank nor the header again. */
bool table_has_row(const Table *table, const Record *record);

/* Takes the next row. Its cells live in `arena`, which is emptied first. */
bool table_read(Table *table, Lines *lines, Arena *arena, Record *record, Error *error);

#endif
