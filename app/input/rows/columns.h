/* Checks, on the header and the first rows, that the columns or members are the ones that the user means. */
#ifndef DECISOR_INPUT_ROWS_COLUMNS_H
#define DECISOR_INPUT_ROWS_COLUMNS_H

#include "input/rows/data_set.h"

/* Fails where a column is missing, or where the state's is in doubt. */
bool columns_check(DataSet *set, const Arguments *arguments, Error *error);

#endif
