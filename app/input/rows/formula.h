/* A spreadsheet runs a cell that starts like a formula. An apostrophe before it keeps it text. */
#ifndef DECISOR_INPUT_ROWS_FORMULA_H
#define DECISOR_INPUT_ROWS_FORMULA_H

#include "base/buffer.h"

/* A signed number is none. */
bool cell_is_formula(Text cell);

/* Without the apostrophe that it was given. */
Text cell_unescaped(Text cell);

#endif
