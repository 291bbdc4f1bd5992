/* A device's throughput, and its agreement with the CPU. */
#include <math.h>
#include <pthread.h>

#include "base/system.h"
#include "commands/bench/bench.h"

enum { IN_FLIGHT = 32, WARMING_ROUNDS = 2, MOST_ROUNDS = 1000 };

static const double throughput_seconds = 2;

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t is_done;
    size_t pending;
    Error error;
} Flight;

static void flight_land(void *context, const char *response, const decisor_error *error)
{
    (void)response;
    Flight *flight = context;
    pthread_mutex_lock(&flight->lock);
    if (error)
        flight->error = *error;
    flight->pending--;
    pthread_cond_signal(&flight->is_done);
    pthread_mutex_unlock(&flight->lock);
}

static bool flight_run(decisor_model *model, Error *error)
{
    Flight flight = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .pending = IN_FLIGHT};
    for (unsigned i = 0; i < IN_FLIGHT; i++) {
        Buffer body = {0};
        char tag[16];
        (void)snprintf(tag, sizeof tag, "%02u", i);
        bench_row_write(&body, tag, 16);
        decisor_request request = request_of(buffer_text(&body));
        if (!buffer_check(&body, error) || decisor_submit(model, &request, flight_land, &flight, NULL, error))
            flight_land(&flight, NULL, error);
        buffer_free(&body);
    }
    pthread_mutex_lock(&flight.lock);
    while (flight.pending > 0)
        pthread_cond_wait(&flight.is_done, &flight.lock);
    pthread_mutex_unlock(&flight.lock);
    *error = flight.error;
    return error->status == DECISOR_OK;
}

bool device_throughput_measure(DeviceFigures *figures, decisor_model *model, Error *error)
{
    for (size_t i = 0; i < WARMING_ROUNDS; i++)
        if (!flight_run(model, error))
            return false;
    size_t rounds = 0;
    double start = system_seconds();
    for (; rounds == 0 || (system_seconds() - start < throughput_seconds && rounds < MOST_ROUNDS); rounds++)
        if (!flight_run(model, error))
            return false;
    figures->in_flight = IN_FLIGHT;
    figures->requests_per_second = (double)(rounds * IN_FLIGHT) / (system_seconds() - start);
    return true;
}

static const Json *answers_get(decisor_model *model, Text body, Arena *arena, Error *error)
{
    char *text = NULL;
    decisor_request request = request_of(body);
    bool ok = decisor_ask(model, &request, &text, error) == DECISOR_OK;
    const Json *response = ok ? json_parse(arena, text_of(text), DECISOR_ERROR_SYSTEM, error) : NULL;
    decisor_free(text);
    return json_get(response, "answers");
}

static double probability_of(const Json *answer, size_t option)
{
    double probability = 0;
    if (json_to_double(json_get(answer, "noul"), &probability))
        return option ? probability : 1 - probability;
    json_to_double(&json_get(answer, "probabilities")->members[option].value, &probability);
    return probability;
}

static void answers_compare(DeviceFigures *figures, const Json *wanted, const Json *found)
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
    figures->questions++;
    figures->same_answers += best_wanted == best_found;
    figures->mean_change += (change - figures->mean_change) / (double)figures->questions;
    figures->largest_change = fmax(figures->largest_change, change);
}

static bool request_compare(DeviceFigures *figures, decisor_model *cpu, decisor_model *device, Text body, Error *error)
{
    Arena arena = {0};
    const Json *wanted = answers_get(cpu, body, &arena, error);
    const Json *found = wanted ? answers_get(device, body, &arena, error) : NULL;
    for (size_t i = 0; found && i < wanted->count; i++)
        answers_compare(figures, &wanted->members[i].value, &found->members[i].value);
    arena_free(&arena);
    return found != NULL;
}

bool device_agreement_measure(DeviceFigures *figures, decisor_model *model, const Arguments *arguments, Text lines,
                              Error *error)
{
    const char *name = NULL;
    decisor_options options;
    OpenModel cpu = {0};
    if (!model_name_read(arguments, &name, error) || !model_options_read(arguments, DECISOR_NO_CACHE, &options, error))
        return false;
    options.device = NULL;
    options.precision = "f32";
    bool ok = open_model_named(&cpu, name, &options, error);
    for (Text line; ok && bench_line_take(&lines, &line);)
        ok = line.length == 0 || request_compare(figures, cpu.model, model, line, error);
    open_model_close(&cpu);
    return ok;
}

void device_figures_print(const DeviceFigures *figures)
{
    printf("\nThroughput: %.1f short requests a second, sent %zu at a time.\n", figures->requests_per_second,
           figures->in_flight);
    printf("Against the CPU at f32: the same top answer for %zu of %zu questions; probabilities moved by %.4f on "
           "average, and %.4f at most.\n",
           figures->same_answers, figures->questions, figures->mean_change, figures->largest_change);
}

void device_figures_write(Buffer *output, const DeviceFigures *figures)
{
    buffer_append_string(output, ",\"throughput\":{");
    json_add_count(output, "in_flight", figures->in_flight);
    json_add_double(output, "requests_per_second", figures->requests_per_second);
    buffer_append_string(output, "},\"agreement\":{");
    json_add_count(output, "questions", figures->questions);
    json_add_count(output, "same_answers", figures->same_answers);
    json_add_double(output, "mean_change", figures->mean_change);
    json_add_double(output, "largest_change", figures->largest_change);
    buffer_append_string(output, "}");
}
