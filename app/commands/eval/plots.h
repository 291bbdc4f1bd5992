/* The report's plots, as SVG. Both axes run from 0 to 1. */
#ifndef DECISOR_COMMANDS_EVAL_PLOTS_H
#define DECISOR_COMMANDS_EVAL_PLOTS_H

#include "commands/eval/metrics.h"

void reliability_draw(const Metrics *metrics, Buffer *page);
void coverage_draw(const Metrics *metrics, double wanted_accuracy, Buffer *page);

#endif
