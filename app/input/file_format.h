/* Files that people take for text, known by their magic numbers. */
#ifndef DECISOR_INPUT_FILE_FORMAT_H
#define DECISOR_INPUT_FILE_FORMAT_H

#include "base/buffer.h"

/* Enough for all but tar, whose magic number lies further in. */
enum { MAGIC_BYTES = 10 };

/* Fails, naming the format, if `start` is that of such a file. `wanted` is what to save it as. */
bool file_format_check(Text start, const char *name, const char *wanted, Error *error);

#endif
