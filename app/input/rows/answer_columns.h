/* Knows the columns that `batch` added to a table: Q, then Q.OPTION for each option, and last `error`. A name that was
 * taken has a suffix, such as _2. */
#ifndef DECISOR_INPUT_ROWS_ANSWER_COLUMNS_H
#define DECISOR_INPUT_ROWS_ANSWER_COLUMNS_H

#include "input/rows/record.h"
#include "protocol/question.h"

bool header_has_answers(const Record *header);

/* Whether a column holds answers to a question like this one, even if the columns were sorted or some deleted. */
bool column_is_answer(const Record *header, size_t column, const Question *question);

#endif
