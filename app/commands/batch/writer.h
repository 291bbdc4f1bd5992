/* Answered rows as the text of JSON Lines, CSV or TSV. */
#ifndef DECISOR_COMMANDS_BATCH_WRITER_H
#define DECISOR_COMMANDS_BATCH_WRITER_H

#include "input/rows/data_set.h"

/* A table's column: a question's answer, or with an `option` that option's probability. */
typedef struct {
    Text question, option;
    bool is_probability;
} Column;

/* Starts zeroed. */
typedef struct {
    char delimiter; /* 0 for JSON Lines */
    bool has_byte_order_mark;
    bool escapes_input; /* the user's cells, as well as those that are added */
    const DataSet *set;
    Buffer columns;
    Arena arena;
} RowWriter;

/* The ending of `path`, which may be NULL, picks the format. For a table of rows with questions of their own, this
 * reads the input once more to find the columns. */
bool writer_open(RowWriter *writer, const char *path, const DataSet *set, const Arguments *arguments, Error *error);
bool writer_header(const RowWriter *writer, Buffer *output, Error *error);

/* For a job of version 1, whose table goes on as it began: with commas or tabs, and the user's cells as they are. */
void writer_continue_version_1(RowWriter *writer, const char *path);

/* `response` is unused when the row has a fault. */
bool writer_row(const RowWriter *writer, DataRow *row, Text response, Buffer *output, Error *error);
void writer_close(RowWriter *writer);

#endif
