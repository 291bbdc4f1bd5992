/* Times whole requests, from JSON to JSON, through the public API. */
#include "commands/bench/bench.h"

#include <stdlib.h>
#include <sys/resource.h>

#include "base/decimal.h"
#include "cli/open_model.h"
#include "cli/terminal.h"
#include "commands/bench/device.h"
#include "commands/commands.h"
#include "embedded.h"
#include "input/text_file.h"

enum { MAX_RUNS = 1000 };

typedef struct {
    const char *name;
    Buffer lines; /* one request each */
    size_t requests, questions;
    uint64_t input_tokens;
    double seconds[MAX_RUNS];
} Workload;

static bool request_time(Workload *workload, decisor_model *model, Text body, size_t run, Error *error)
{
    Arena arena = {0};
    const Json *response = response_get(model, body, &arena, &workload->seconds[run], error);
    if (response && run == 0) {
        uint64_t tokens = 0;
        json_to_uint64(json_get(json_get(response, "usage"), "input_tokens"), &tokens);
        workload->input_tokens += tokens;
        workload->questions += json_get(response, "answers")->count;
        workload->requests++;
    }
    arena_free(&arena);
    return response != NULL;
}

bool bench_line_take(Text *rest, Text *line)
{
    if (rest->length == 0)
        return false;
    const char *end = memchr(rest->data, '\n', rest->length);
    size_t length = end ? (size_t)(end - rest->data) : rest->length;
    *line = (Text){rest->data, strspn(rest->data, " \t") < length ? length : 0};
    *rest = (Text){rest->data + length + (end != NULL), rest->length - length - (end != NULL)};
    return true;
}

static bool workload_run(Workload *workload, decisor_model *model, size_t run, Error *error)
{
    Text rest = buffer_text(&workload->lines);
    Text line;
    for (size_t number = 1; bench_line_take(&rest, &line); number++)
        if (line.length > 0 && !request_time(workload, model, line, run, error))
            return fail_within(error, "%s, line %zu", workload->name, number);
    return workload->requests > 0 || fail(error, DECISOR_ERROR_ARGUMENT, "%s holds no request", workload->name);
}

static void example_write(Buffer *lines)
{
    for (size_t i = 0; i < embedded_example.length; i++)
        buffer_append(lines, embedded_example.data[i] == '\n' ? " " : &embedded_example.data[i], 1);
}

/* The words are a token each in the published vocabularies. */
void bench_row_write(Buffer *lines, const char *tag, size_t words)
{
    static const char *const cycle[] = {" the", " order", " came", " late", " and", " one", " box", " was", " open"};
    buffer_printf(lines, "{\"state\":\"%s", tag);
    for (size_t i = 0; i < words; i++)
        buffer_append_string(lines, cycle[i % COUNT_OF(cycle)]);
    buffer_append_string(lines, "\",\"questions\":{\"q\":{\"type\":\"noul\",\"instructions\":\"Was it late?\"}}}");
}

static bool workloads_make(const Arguments *arguments, Workload *workloads, size_t *count, Error *error)
{
    const char *path = argument_last(arguments, OPTION_REQUESTS);
    if (path) {
        *count = 1;
        workloads[0].name = text_file_name(path);
        return json_lines_file_read(path, argument_last(arguments, OPTION_ENCODING), &workloads[0].lines, error);
    }
    *count = 3;
    workloads[0].name = "short state";
    bench_row_write(&workloads[0].lines, "", 16);
    workloads[1].name = "three questions";
    example_write(&workloads[1].lines);
    workloads[2].name = "long state";
    bench_row_write(&workloads[2].lines, "", 450);
    return true;
}

static uint64_t peak_memory_bytes(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
    return (uint64_t)usage.ru_maxrss;
#else
    return (uint64_t)usage.ru_maxrss * 1024;
#endif
}

typedef struct {
    const OpenModel *opened;
    Workload *workloads;
    size_t count, runs;
    uint64_t peak_bytes;
    const DeviceResults *device; /* or NULL */
} BenchResults;

static bool results_print_json(BenchResults results, Error *error)
{
    const OpenModel *opened = results.opened;
    Buffer text = {0};
    buffer_append_string(&text, "{");
    json_add_string(&text, "model", open_model_fact(opened, "name"));
    json_add_string(&text, "precision", open_model_fact(opened, "precision"));
    json_add_string(&text, "device", open_model_fact(opened, "device"));
    json_add_string(&text, "isa", open_model_fact(opened, "isa"));
    buffer_printf(&text, ",\"threads\":%s,\"workloads\":[", open_model_fact(opened, "threads"));
    for (const Workload *workload = results.workloads; workload < results.workloads + results.count; workload++) {
        json_add_comma(&text);
        buffer_append_string(&text, "{");
        json_add_string(&text, "name", workload->name);
        json_add_count(&text, "requests", workload->requests);
        json_add_count(&text, "questions", workload->questions);
        json_add_count(&text, "input_tokens", workload->input_tokens);
        buffer_append_string(&text, ",\"seconds\":[");
        for (size_t run = 0; run < results.runs; run++) {
            json_add_comma(&text);
            json_write_double(&text, workload->seconds[run]);
        }
        buffer_append_string(&text, "]}");
    }
    buffer_append_string(&text, "]");
    if (results.device)
        device_results_write(&text, results.device);
    json_add_double(&text, "load_seconds", opened->load_seconds);
    json_add_count(&text, "peak_memory_bytes", results.peak_bytes);
    buffer_append_string(&text, "}");
    return output_line(&text, error);
}

static int seconds_order(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) - (*(const double *)left < *(const double *)right);
}

static void results_print(BenchResults results)
{
    const OpenModel *opened = results.opened;
    size_t runs = results.runs;
    terminal_print_text(stdout, text_of(open_model_fact(opened, "name")));
    printf(" at %s on %s, threads: %s; loaded in %.0f ms, peak memory %s\n\n", open_model_fact(opened, "precision"),
           open_model_fact(opened, "isa"), open_model_fact(opened, "threads"), opened->load_seconds * 1000,
           bytes_text(results.peak_bytes).text);
    printf("%9s %9s %10s %10s %10s %10s  %s\n", "QUESTIONS", "TOKENS", "MEDIAN MS", "FASTEST", "SLOWEST", "TOKENS/S",
           "WORKLOAD");
    for (Workload *workload = results.workloads; workload < results.workloads + results.count; workload++) {
        double *seconds = workload->seconds;
        qsort(seconds, runs, sizeof *seconds, seconds_order);
        double median = (seconds[runs / 2] + seconds[(runs - 1) / 2]) / 2;
        printf("%9zu %9s %10.1f %10.1f %10.1f %10.0f  %s\n", workload->questions,
               count_text(workload->input_tokens).text, median * 1000, seconds[0] * 1000, seconds[runs - 1] * 1000,
               (double)workload->input_tokens / median, workload->name);
    }
    if (results.device)
        device_results_print(results.device);
}

/* A device compiles and records its work the first times that it meets a shape. */
static bool device_warm(const Workload *workloads, size_t count, decisor_model *model, Error *error)
{
    bool ok = true;
    for (size_t i = 0; ok && i < 2 * count; i++)
        ok = workload_run(&(Workload){workloads[i / 2].name, workloads[i / 2].lines, .requests = 0}, model, 0, error);
    return ok;
}

static bool device_measure(DeviceResults *results, const Workload *workloads, size_t count, decisor_model *model,
                           const Arguments *arguments, Error *error)
{
    Buffer lines = {0};
    for (size_t i = 0; i < count; i++) {
        buffer_append_text(&lines, buffer_text(&workloads[i].lines));
        buffer_append_string(&lines, "\n");
    }
    bool ok = buffer_check(&lines, error) && device_throughput_measure(results, model, error) &&
              device_agreement_measure(results, model, arguments, buffer_text(&lines), error);
    buffer_free(&lines);
    return ok;
}

static bool bench_run(const Arguments *arguments, Error *error)
{
    Workload workloads[3] = {0};
    Workload warm_up = {.name = "warm-up"};
    OpenModel opened = {0};
    size_t count = 0;
    uint64_t runs = 5;
    bench_row_write(&warm_up.lines, "", 1);
    bool ok = argument_number(arguments, OPTION_RUNS, 1, MAX_RUNS, &runs, error) &&
              workloads_make(arguments, workloads, &count, error) &&
              open_model(&opened, arguments, DECISOR_NO_CACHE, error) && workload_run(&warm_up, opened.model, 0, error);
    DeviceResults *device = ok && strcmp(open_model_fact(&opened, "device"), "cpu") != 0 ? &(DeviceResults){0} : NULL;
    ok = ok && (!device || device_warm(workloads, count, opened.model, error));
    for (size_t run = 0; ok && run < runs; run++)
        for (size_t i = 0; ok && i < count; i++)
            ok = workload_run(&workloads[i], opened.model, run, error);
    uint64_t peak_bytes = peak_memory_bytes(); /* before the CPU's copy of the model adds to it */
    ok = ok && (!device || device_measure(device, workloads, count, opened.model, arguments, error));
    BenchResults results = {&opened, workloads, count, (size_t)runs, peak_bytes, device};
    if (ok && argument_last(arguments, OPTION_JSON))
        ok = results_print_json(results, error);
    else if (ok)
        results_print(results);
    open_model_close(&opened);
    buffer_free(&warm_up.lines);
    for (size_t i = 0; i < count; i++)
        buffer_free(&workloads[i].lines);
    return ok;
}

const Command bench_command = {.name = "bench",
                               .summary = "Time a model on this machine",
                               .usage = "[MODEL] [--requests FILE]",
                               .examples = "  decisor bench kai\n"
                                           "  decisor bench kai --device gpu\n"
                                           "  decisor bench kai --requests my-requests.jsonl --threads 4 --json\n",
                               .options = MODEL_OPTIONS | OPTION_BIT(OPTION_REQUESTS) | OPTION_BIT(OPTION_ENCODING) |
                                          OPTION_BIT(OPTION_RUNS) | OPTION_BIT(OPTION_JSON),
                               .takes_model_name = true,
                               .run = bench_run};
