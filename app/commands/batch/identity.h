/* What a job's output depends on. An unfinished one may only go on under the same. */
#ifndef DECISOR_COMMANDS_BATCH_IDENTITY_H
#define DECISOR_COMMANDS_BATCH_IDENTITY_H

#include "cli/open_model.h"
#include "input/rows/data_set.h"

/* An object of strings, in `arena`. */
const Json *identity_make(const DataSet *set, const OpenModel *opened, const decisor_options *options,
                          const char *delimiter, Arena *arena, Error *error);

/* Fails, naming what changed. Members that only one side has do not count, so releases may add some. */
bool identity_check(const Json *before, const Json *now, Error *error);

/* The same for what version 1 did not record: it read quotes, and took text that was not UTF-8 for Windows-1252. */
bool identity_check_version_1(const DataSet *set, Error *error);

#endif
