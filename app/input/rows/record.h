/* One record of CSV or TSV, through libcsv. */
#ifndef DECISOR_INPUT_ROWS_RECORD_H
#define DECISOR_INPUT_ROWS_RECORD_H

#include "base/arena.h"
#include "input/rows/lines.h"

enum { NO_DELIMITER = 0x1F };

/* In the order of --quoting. By default quotes enclose cells, unless they are seen to be stray. */
typedef enum { QUOTING_DEFAULT, QUOTING_CSV, QUOTING_NONE } Quoting;

typedef struct {
    char delimiter;
    Quoting quoting;
} CsvDialect;

typedef struct {
    Text *cells; /* each followed by a NUL */
    size_t count;
    size_t lines;        /* that it spans; 0 at the end */
    const char *fault;   /* or NULL */
    bool has_bare_quote; /* one that a CSV writer would have doubled */
    bool may_be_rows;    /* each of its several lines could be a row, if quotes were text */
} Record;

/* The fault of a record that has one line and no cells. */
extern const char unclosed_quote[];

/* The record that starts `ahead` lines on, in `arena`. Takes no lines. */
bool record_parse(Lines *lines, size_t ahead, CsvDialect dialect, Arena *arena, Record *record, Error *error);

/* Its cells up to the last that is not blank. */
size_t record_width(const Record *record);

/* The first cell that matches `name`, else the count. */
size_t record_find(const Record *record, Text name);

/* Whether their cells match, in order. */
bool records_match(const Record *left, const Record *right);

#endif
