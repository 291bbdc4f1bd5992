/* One HTML page that needs nothing else: no script, no font, no network. */
#ifndef DECISOR_COMMANDS_EVAL_REPORT_H
#define DECISOR_COMMANDS_EVAL_REPORT_H

#include "commands/eval/evaluation.h"

void report_write(const Evaluation *evaluation, Buffer *page);

/* Appends a user's text, escaped. */
void html_write(Buffer *page, Text text);

#endif
