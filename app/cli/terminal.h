/* What people see. Results go to standard output; progress and messages to standard error. */
#ifndef DECISOR_CLI_TERMINAL_H
#define DECISOR_CLI_TERMINAL_H

#include <stdio.h>

#include "base/buffer.h"

/* One line on standard error, after the program's name. */
void terminal_note(const char *format, ...) PRINTF_LIKE(1, 2);

/* Hands the notes' messages to `take` from now on; NULL prints them again. */
void terminal_divert_notes(void (*take)(void *context, const char *message), void *context);

/* A decisor_progress: a bar on a terminal, and elsewhere a line when slow work starts. One thread at a time. */
void terminal_progress(void *context, const char *stage, const char *item, uint64_t done, uint64_t total);
void terminal_progress_end(void);

void terminal_draw_bar(FILE *stream, double share, int width);

/* Prints users' text with control characters as spaces, so that it cannot drive the terminal. */
void terminal_print_text(FILE *stream, Text text);

/* These give "" when standard output is not a terminal, or NO_COLOR is set. */
typedef enum { STYLE_PLAIN, STYLE_BOLD, STYLE_DIM, STYLE_ACCENT } Style;
const char *terminal_style(Style style);

/* Prints the buffer as one line of standard output, and frees it. */
bool output_line(Buffer *text, Error *error);

#endif
