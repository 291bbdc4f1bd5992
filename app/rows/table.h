/* CSV and TSV, through libcsv: finding the header and the delimiter, and reading a record at a time. */
#ifndef DECISOR_APP_ROWS_TABLE_H
#define DECISOR_APP_ROWS_TABLE_H

#include "base/json.h"
#include "rows/lines.h"

typedef struct {
    Text *cells; /* each followed by a NUL */
    size_t count;
    size_t lines;      /* that it spans; 0 at the end */
    const char *fault; /* or NULL */
} Record;

/* Starts zeroed. */
typedef struct {
    char delimiter;
    Record header;
    Arena arena;
} Table;

/* Takes the lines up to and including the header, which is the first record with a cell named `column`. */
bool table_open(Table *table, Lines *lines, Text column, Error *error);

/* Takes the next record that is neither blank nor the header again. Its cells live in `arena`. A record with a fault
 * takes only its first line, so that a stray quote cannot swallow the rows after it. */
bool table_read(const Table *table, Lines *lines, Arena *arena, Record *record, Error *error);

#endif
