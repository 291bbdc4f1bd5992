/* From a row's fields to the request that it makes. */
#ifndef DECISOR_INPUT_ROWS_ROW_REQUEST_H
#define DECISOR_INPUT_ROWS_ROW_REQUEST_H

#include "input/rows/data_set.h"

/* Sets the state, the questions and the body. Fails with DECISOR_ERROR_REQUEST where the row is at fault. */
bool row_request_write(const DataSet *set, DataRow *row, Error *error);

#endif
