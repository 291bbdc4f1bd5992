/* A data set's rows, from JSON Lines or a table, each as the request that it makes. */
#ifndef DECISOR_APP_ROWS_ROWS_H
#define DECISOR_APP_ROWS_ROWS_H

#include "command.h"
#include "rows/table.h"

/* Starts zeroed. */
typedef struct {
    uint64_t number, line; /* both from 1; `number` is 0 past the end */
    const Json *fields;    /* the line's object, or the header's names with the row's cells; NULL if there is neither */
    const Json *id;        /* never NULL */
    const Json *state, *questions;
    Buffer body;
    const char *fault; /* or NULL; it starts with the line's number */
    uint32_t checksum; /* of the input up to this row's end */
    double progress;   /* as lines_progress() */
    Arena arena;
} DataRow;

/* Starts zeroed, and stays at one address. */
typedef struct {
    const char *path, *name;
    Lines lines;
    bool is_table;
    Table table;
    Text state_name, id_name;
    bool needs_id;         /* its column was named */
    const Json *questions; /* of --questions, or NULL */
    uint64_t count;
    Arena arena;
} DataSet;

/* Opens what the command line's DATA_OPTIONS describe. Close it even after a failure. */
bool data_set_open(DataSet *set, const Arguments *arguments, Error *error);

/* Fails only when the input cannot be read on; a bad row has a `fault`. */
bool data_set_read(DataSet *set, DataRow *row, Error *error);
void data_set_close(DataSet *set);

/* Gives the row a fault. False when memory ran out. */
bool data_row_refuse(DataRow *row, const char *message, Error *error);
void data_row_free(DataRow *row);

/* Whether a failure is its row's alone, so that a run can go on with the next. */
static inline bool status_spares_others(decisor_status status)
{
    return status == DECISOR_ERROR_REQUEST || status == DECISOR_ERROR_DEADLINE || status == DECISOR_ERROR_MODEL;
}

bool path_ends_with(const char *path, const char *ending);

#endif
