/* Files that the command line names. One that cannot be opened is the user's mistake, not the system's. */
#ifndef DECISOR_INPUT_USER_FILE_H
#define DECISOR_INPUT_USER_FILE_H

#include "base/buffer.h"

/* Makes a system error the argument's. Always false. */
bool user_file_fail(Error *error);

/* Appends the file, or standard input for NULL. Stops, without failing, soon after `bytes` holds over `max_bytes`. */
bool user_file_read(const char *path, size_t max_bytes, Buffer *bytes, Error *error);

/* Whether a file could be put there, asked before hours of work instead of after. */
bool destination_check(const char *path, Error *error);

/* In any case of letters. */
bool path_ends_with(const char *path, const char *ending);

#endif
