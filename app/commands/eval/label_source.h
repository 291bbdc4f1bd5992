/* Where in a row a question's label is. */
#ifndef DECISOR_COMMANDS_EVAL_LABEL_SOURCE_H
#define DECISOR_COMMANDS_EVAL_LABEL_SOURCE_H

#include "input/rows/data_set.h"
#include "protocol/question.h"

/* Starts zeroed. */
typedef struct {
    const DataSet *set;
    struct LabelColumn *columns; /* of --label-column */
    size_t column_count;
    Text answer_column; /* one that was passed over because `batch` wrote it; no data if none was */
} LabelSource;

bool label_source_open(LabelSource *source, DataSet *set, const Arguments *arguments, Error *error);

/* `*label` is NULL where there is none. */
bool label_find(LabelSource *source, DataRow *row, const Question *question, const Json **label, Error *error);

/* After the last row: fails if a --label-column was never found. */
bool label_source_check(const LabelSource *source, Error *error);

#endif
