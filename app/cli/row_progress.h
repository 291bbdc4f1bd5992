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
} Meter;

/* `share` is 0 where the total is unknown. */
Meter meter_start(uint64_t rows, double share);
void meter_show(Meter *meter, uint64_t rows, uint64_t failed, double share);
void meter_end(Meter *meter);

#endif
