#ifndef DECISOR_INPUT_QUESTION_FILE_H
#define DECISOR_INPUT_QUESTION_FILE_H

#include "base/json.h"
#include "cli/arguments.h"

/* The object that a --questions file holds. --encoding applies to it only when no file holds the states. */
const Json *question_file_read(const char *path, const Arguments *arguments, Arena *arena, Error *error);

#endif
