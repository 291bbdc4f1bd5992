#include "commands/bench/device.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>

#include "base/system.h"
#include "cli/open_model.h"
#include "commands/bench/bench.h"

enum { IN_FLIGHT = 32, WARMING_ROUNDS = 2, MOST_ROUNDS = 1000 };

static const double throughput_seconds = 2;

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t is_done;
    size_t pending;
    Error error;
} Burst;

static void burst_request_end(void *context, const char *response, const decisor_error *error)
{
    (void)response;
    Burst *burst = context;
    pthread_mutex_lock(&burst->lock);
    if (error)
        burst->error = *error;
    burst->pending--;
    pthread_cond_signal(&burst->is_done);
    pthread_mutex_unlock(&burst->lock);
}

static bool burst_run(decisor_model *model, Error *error)
{
    Burst burst = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .pending = IN_FLIGHT};
    for (unsigned i = 0; i < IN_FLIGHT; i++) {
        Buffer body = {0};
        char tag[16];
        (void)snprintf(tag, sizeof tag, "%02u", i);
        bench_row_write(&body, tag, 16);
        decisor_request request = request_of(buffer_text(&body));
        if (!buffer_check(&body, error) || decisor_submit(model, &request, burst_request_end, &burst, NULL, error))
            burst_request_end(&burst, NULL, error);
        buffer_free(&body);
    }
    pthread_mutex_lock(&burst.lock);
    while (burst.pending > 0)
        pthread_cond_wait(&burst.is_done, &burst.lock);
    pthread_mutex_unlock(&burst.lock);
    *error = burst.error;
    return error->status == DECISOR_OK;
}

bool device_throughput_measure(DeviceResults *results, decisor_model *model, Error *error)
{
    for (size_t i = 0; i < WARMING_ROUNDS; i++)
        if (!burst_run(model, error))
            return false;
    size_t rounds = 0;
    double start = system_seconds();
    for (; rounds == 0 || (system_seconds() - start < throughput_seconds && rounds < MOST_ROUNDS); rounds++)
        if (!burst_run(model, error))
            return false;
    results->in_flight = IN_FLIGHT;
    results->requests_per_second = (double)(rounds * IN_FLIGHT) / (system_seconds() - start);
    return true;
}

static double probability_of(const Json *answer, size_t option)
{
    double probability = 0;
    if (json_to_double(json_get(answer, "noul"), &probability))
        return option ? probability : 1 - probability;
    json_to_double(&json_get(answer, "probabilities")->members[option].value, &probability);
    return probability;
}

static void answers_compare(DeviceResults *results, const Json *wanted, const Json *found)
{
    const Json *options = json_get(wanted, "probabilities");
    size_t best_wanted = 0;
    size_t best_found = 0;
    double change = 0;
    for (size_t i = 0; i < (options ? options->count : 2); i++) {
        change = fmax(change, fabs(probability_of(wanted, i) - probability_of(found, i)));
        best_wanted = probability_of(wanted, i) > probability_of(wanted, best_wanted) ? i : best_wanted;
        best_found = probability_of(found, i) > probability_of(found, best_found) ? i : best_found;
    }
    results->questions++;
    results->same_answers += best_wanted == best_found;
    results->mean_change += (change - results->mean_change) / (double)results->questions;
    results->largest_change = fmax(results->largest_change, change);
}

static bool request_compare(DeviceResults *results, decisor_model *cpu, decisor_model *device, Text body, Error *error)
{
    Arena arena = {0};
    const Json *wanted = json_get(response_get(cpu, body, &arena, NULL, error), "answers");
    const Json *found = wanted ? json_get(response_get(device, body, &arena, NULL, error), "answers") : NULL;
    for (size_t i = 0; found && i < wanted->count; i++)
        answers_compare(results, &wanted->members[i].value, &found->members[i].value);
    arena_free(&arena);
    return found != NULL;
}

bool device_agreement_measure(DeviceResults *results, decisor_model *model, const Arguments *arguments, Text lines,
                              Error *error)
{
    const char *name = NULL;
    decisor_options options;
    OpenModel cpu = {0};
    if (!model_choice_read(arguments, DECISOR_NO_CACHE, &name, &options, error))
        return false;
    options.device = NULL;
    options.precision = "f32";
    bool ok = open_model_named(&cpu, name, &options, error);
    for (Text line; ok && bench_line_take(&lines, &line);)
        ok = line.length == 0 || request_compare(results, cpu.model, model, line, error);
    open_model_close(&cpu);
    return ok;
}

void device_results_print(const DeviceResults *results)
{
    printf("\nThroughput: %.1f short requests a second, sent %zu at a time.\n", results->requests_per_second,
           results->in_flight);
    printf("Against the CPU at f32: the same top answer for %zu of %zu questions; probabilities moved by %.4f on "
           "average, and %.4f at most.\n",
           results->same_answers, results->questions, results->mean_change, results->largest_change);
}

void device_results_write(Buffer *output, const DeviceResults *results)
{
    buffer_append_string(output, ",\"throughput\":{");
    json_add_count(output, "in_flight", results->in_flight);
    json_add_double(output, "requests_per_second", results->requests_per_second);
    buffer_append_string(output, "},\"agreement\":{");
    json_add_count(output, "questions", results->questions);
    json_add_count(output, "same_answers", results->same_answers);
    json_add_double(output, "mean_change", results->mean_change);
    json_add_double(output, "largest_change", results->largest_change);
    buffer_append_string(output, "}");
}
