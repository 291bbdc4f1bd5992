/* JSON Lines as people write them: with blank lines, comments that start with #, and the NaN of Python's json.dumps. */
#ifndef DECISOR_INPUT_ROWS_JSON_LINES_H
#define DECISOR_INPUT_ROWS_JSON_LINES_H

#include "base/json.h"
#include "input/rows/lines.h"

/* Whether it is neither blank nor a comment. */
bool line_has_value(const Line *line);

/* Takes the lines before the next that has a value. `*line` is that one, or NULL at the end. */
bool json_lines_advance(Lines *lines, const Line **line, Error *error);

/* NaN is read as null. A syntax error has the status DECISOR_ERROR_REQUEST, and gives only the column. */
const Json *json_line_parse(Text text, Arena *arena, Error *error);

#endif
