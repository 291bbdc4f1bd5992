/* All that `decisor eval` finds, and the forms in which it is shown. */
#ifndef DECISOR_COMMANDS_EVAL_EVALUATION_H
#define DECISOR_COMMANDS_EVAL_EVALUATION_H

#include "commands/eval/metrics.h"

/* Starts zeroed. */
typedef struct {
    Labelled labelled;
    Run run, other; /* `other` has no name without --against */
    double wanted_accuracy;
    Metrics metrics[GROUP_COUNT], other_metrics[GROUP_COUNT];
    Comparison comparisons[GROUP_COUNT];
    Arena arena;
} Evaluation;

/* The groups that have questions; "overall" alone would repeat a single type. Returns their count. */
size_t groups_shown(const Evaluation *evaluation, size_t groups[GROUP_COUNT]);

/* summary.c: the table of figures, a row at a time. A row without `cells` is a heading. */
typedef void RowSink(void *context, const char *title, const FigureText *cells, size_t count);
void summary_list(const Evaluation *evaluation, RowSink *sink, void *context);
void summary_print(const Evaluation *evaluation);
void summary_write_json(const Evaluation *evaluation, Buffer *output);
void figures_add_json(Buffer *output, const char *key, const Metrics *metrics);

/* report.c, plots.c and confusion.c */
void report_write(const Evaluation *evaluation, Buffer *page);
void reliability_draw(const Metrics *metrics, Buffer *page);
void coverage_draw(const Metrics *metrics, double wanted_accuracy, Buffer *page);

void confusions_write(const Evaluation *evaluation, Buffer *page);
void html_write(Buffer *page, Text text);

#endif
