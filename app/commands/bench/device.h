/* A device's throughput, and its agreement with the CPU. */
#ifndef DECISOR_COMMANDS_BENCH_DEVICE_H
#define DECISOR_COMMANDS_BENCH_DEVICE_H

#include "base/buffer.h"
#include "cli/arguments.h"

typedef struct {
    size_t in_flight;
    double requests_per_second;
    size_t questions, same_answers;
    double mean_change, largest_change; /* from the CPU at f32 */
} DeviceResults;

bool device_throughput_measure(DeviceResults *results, decisor_model *model, Error *error);

/* `lines` holds one request each. */
bool device_agreement_measure(DeviceResults *results, decisor_model *model, const Arguments *arguments, Text lines,
                              Error *error);

void device_results_print(const DeviceResults *results);
void device_results_write(Buffer *output, const DeviceResults *results);

#endif
