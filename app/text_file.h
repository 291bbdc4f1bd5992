/* The one place that reads files which people write. */
#ifndef DECISOR_APP_TEXT_FILE_H
#define DECISOR_APP_TEXT_FILE_H

#include "base/buffer.h"

/* Reads `path`, or standard input for "-", as UTF-8 with "\n" line ends and no byte-order mark. It takes UTF-8, UTF-16
 * and, with a note on standard error, Windows-1252. */
bool text_file_read(const char *path, Buffer *text, Error *error);

const char *text_file_name(const char *path);

#endif
