/* What `decisor bench` measures. */
#ifndef DECISOR_COMMANDS_BENCH_BENCH_H
#define DECISOR_COMMANDS_BENCH_BENCH_H

#include "cli/command.h"

/* One question about `words` words. Requests with different tags part at the state's first token. */
void bench_row_write(Buffer *lines, const char *tag, size_t words);

/* Takes the next line off `rest`; a blank one comes out empty. False when there is none. */
bool bench_line_take(Text *rest, Text *line);

/* What is measured on a device beside latency. */
typedef struct {
    size_t in_flight;
    double requests_per_second;
    size_t questions, same_answers;
    double mean_change, largest_change; /* from the CPU at f32 */
} DeviceFigures;

bool device_throughput_measure(DeviceFigures *figures, decisor_model *model, Error *error);

/* `lines` holds one request each. */
bool device_agreement_measure(DeviceFigures *figures, decisor_model *model, const Arguments *arguments, Text lines,
                              Error *error);

void device_figures_print(const DeviceFigures *figures);
void device_figures_write(Buffer *output, const DeviceFigures *figures);

#endif
