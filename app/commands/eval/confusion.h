/* The report's confusion matrices: one for each choice and score, and one for all nouls. */
#ifndef DECISOR_COMMANDS_EVAL_CONFUSION_H
#define DECISOR_COMMANDS_EVAL_CONFUSION_H

#include "commands/eval/evaluation.h"

void confusions_write(const Evaluation *evaluation, Buffer *page);

#endif
