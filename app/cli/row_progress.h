/* Shows how far a long run has come: a line that is redrawn on a terminal, and elsewhere a note now and then. */
#ifndef DECISOR_CLI_ROW_PROGRESS_H
#define DECISOR_CLI_ROW_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    double started_at, shown_at;
    uint64_t first_rows;
    double first_share;
    bool is_drawn;
} RowProgress;

/* `share` is 0 where the total is unknown. */
RowProgress row_progress_start(uint64_t rows, double share);
void row_progress_show(RowProgress *progress, uint64_t rows, uint64_t failed, double share);
void row_progress_end(RowProgress *progress);

#endif
