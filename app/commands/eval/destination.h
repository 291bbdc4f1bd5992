#ifndef DECISOR_COMMANDS_EVAL_DESTINATION_H
#define DECISOR_COMMANDS_EVAL_DESTINATION_H

#include "base/file.h"

/* Whether a file could be put there, asked before hours of work instead of after. */
bool destination_check(const char *path, Error *error);

#endif
