#include <signal.h>

#include "base/decimal.h"
#include "cli/open_model.h"
#include "cli/terminal.h"
#include "commands/commands.h"
#include "input/text_file.h"
#include "quantizer/quantize.h"

static const char *const method_names[] = {[METHOD_AWQ] = "awq", [METHOD_RTN] = "rtn"};

static atomic_bool is_interrupted;
static atomic_int interrupting_signal;

static void interrupt_note(int number)
{
    atomic_store(&interrupting_signal, number);
    atomic_store(&is_interrupted, true);
}

/* The first signal lets the work remove its hidden folder; a second ends the program at once. */
static void interrupts_catch(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action = {.sa_handler = interrupt_note, .sa_flags = (int)(SA_RESETHAND | SA_RESTART)};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction former;
        if (sigaction(numbers[i], NULL, &former) == 0 && former.sa_handler != SIG_IGN)
            (void)sigaction(numbers[i], &action, NULL);
    }
}

/* Until there is more than an empty folder to remove, a signal should stop a long download as it always does. */
static void progress_show(void *is_catching, const char *stage, const char *item, uint64_t done, uint64_t total)
{
    if (!*(bool *)is_catching && strcmp(stage, "quantize") == 0) {
        *(bool *)is_catching = true;
        interrupts_catch();
    }
    terminal_progress(NULL, stage, item, done, total);
}

static bool settings_read(const Arguments *arguments, QuantizeOptions *settings, Buffer *samples, Error *error)
{
    const char *method = argument_last(arguments, OPTION_METHOD);
    const char *path = argument_last(arguments, OPTION_SAMPLES);
    settings->folder = argument_last(arguments, OPTION_OUTPUT);
    if (!settings->folder)
        return fail(error, DECISOR_ERROR_ARGUMENT, "name the folder to write with -o DIR");
    settings->method = method && strcmp(method, method_names[METHOD_RTN]) == 0 ? METHOD_RTN : METHOD_AWQ;
    if (method && strcmp(method, method_names[settings->method]) != 0)
        return fail(error, DECISOR_ERROR_ARGUMENT, "unknown method \"%s\"; choose awq or rtn", method);
    if (argument_count(arguments, OPTION_SAMPLES) > 1)
        return fail(error, DECISOR_ERROR_ARGUMENT,
                    "--samples takes one file; join them, as in `cat a b | ... --samples -`");
    if (!model_choice_read(arguments, DECISOR_NO_CACHE, &settings->model, &settings->options, error) ||
        (path && !json_lines_file_read(path, argument_last(arguments, OPTION_ENCODING), samples, error)))
        return false;
    settings->samples_name = path ? text_file_name(path) : NULL;
    settings->samples = buffer_text(samples);
    return true;
}

static void counts_add(Buffer *text, const SampleCounts *counts)
{
    json_add_count(text, "requests", counts->requests);
    json_add_count(text, "built_in_requests", counts->built_in_requests);
    json_add_count(text, "tokens", counts->tokens);
}

static bool result_print_json(const QuantizeOptions *settings, const QuantizeResult *result, Error *error)
{
    Buffer text = {0};
    buffer_append_string(&text, "{");
    json_add_string(&text, "folder", settings->folder);
    json_add_string(&text, "method", method_names[settings->method]);
    json_add_count(&text, "group_size", result->group);
    json_add_count(&text, "quantized_matrices", result->quantized_matrices);
    json_add_count(&text, "unfit_matrices", result->unfit_matrices);
    json_add_count(&text, "original_bytes", result->original_bytes);
    json_add_count(&text, "bytes", result->bytes);
    buffer_append_string(&text, ",\"calibration\":{");
    counts_add(&text, &result->calibration);
    buffer_append_string(&text, "},\"agreement\":{");
    counts_add(&text, &result->check);
    json_add_count(&text, "questions", result->agreement.question_count);
    json_add_count(&text, "same_answers", result->agreement.same_count);
    json_add_double(&text, "mean_change", result->agreement.mean_change);
    json_add_double(&text, "largest_change", result->agreement.largest_change);
    buffer_append_string(&text, "}}");
    return output_line(&text, error);
}

static void result_print(const QuantizeOptions *settings, const QuantizeResult *result)
{
    const SampleCounts *calibration = &result->calibration;
    const Agreement *agreement = &result->agreement;
    printf("folder       ");
    terminal_print_text(stdout, text_of(settings->folder));
    printf("\nweights      %zu matrices at 4 bits by %s, in groups of %zu\n", result->quantized_matrices,
           method_names[settings->method], result->group);
    printf("size         %s, from %s (%.0f%%)\n", bytes_text(result->bytes).text,
           bytes_text(result->original_bytes).text, 100 * (double)result->bytes / (double)result->original_bytes);
    if (settings->method == METHOD_AWQ)
        printf("calibration  %s tokens, from %zu of your requests and %zu built-in ones\n",
               count_text(calibration->tokens).text, calibration->requests - calibration->built_in_requests,
               calibration->built_in_requests);
    printf("agreement    the original's answer to %zu of %zu %squestions%s\n", agreement->same_count,
           agreement->question_count, result->check.built_in_requests > 0 ? "built-in " : "",
           settings->method == METHOD_AWQ ? " that it did not calibrate on" : "");
    printf("             a question's probabilities moved by %.3f on average, and by %.3f at most\n",
           agreement->mean_change, agreement->largest_change);
}

static void notes_print(const QuantizeOptions *settings, const QuantizeResult *result)
{
    if (settings->samples_name && result->calibration.built_in_requests > 0)
        terminal_note("%s is short, so built-in requests were added; about 100 of your own are enough",
                      settings->samples_name);
    if (result->unfit_matrices > 0)
        terminal_note("%zu matrices stay floats, since their input width is not a multiple of %d",
                      result->unfit_matrices, SMALLEST_GROUP);
    if (result->left_out.length > 0)
        terminal_note("not copied, since they differ from the original's manifest: %s", result->left_out.data);
}

static bool quantize_run(const Arguments *arguments, Error *error)
{
    QuantizeOptions settings = {.is_cancelled = &is_interrupted};
    QuantizeResult result = {0};
    Buffer samples = {0};
    bool is_catching = false;
    bool ok = settings_read(arguments, &settings, &samples, error);
    if (ok && settings.method == METHOD_AWQ && !settings.samples_name)
        terminal_note("calibrating on a few built-in requests; --samples FILE fits the result to your own");
    settings.options.progress = progress_show;
    settings.options.progress_context = &is_catching;
    ok = ok && quantize(&settings, &result, error);
    terminal_progress_end();
    if (ok)
        notes_print(&settings, &result);
    if (ok && argument_last(arguments, OPTION_JSON))
        ok = result_print_json(&settings, &result, error);
    else if (ok)
        result_print(&settings, &result);
    buffer_free(&result.left_out);
    buffer_free(&samples);
    if (!ok && atomic_load(&is_interrupted))
        (void)raise(atomic_load(&interrupting_signal));
    return ok;
}

const Command quantize_command = {
    .name = "quantize",
    .summary = "Write a model again with 4-bit weights, as a compressed-tensors package",
    .usage = "[MODEL] -o DIR [--method awq|rtn] [--samples FILE]",
    .examples = "  decisor quantize -m kai -o kai-awq --samples requests.jsonl\n"
                "  decisor ask -m ./kai-awq --state 'It broke.' --noul 'upset=Is the writer upset?'\n",
    .options = OPTION_BIT(OPTION_OUTPUT) | OPTION_BIT(OPTION_METHOD) | OPTION_BIT(OPTION_SAMPLES) |
               OPTION_BIT(OPTION_ENCODING) | OPTION_BIT(OPTION_MODEL) | OPTION_BIT(OPTION_THREADS) |
               OPTION_BIT(OPTION_ISA) | OPTION_BIT(OPTION_JSON),
    .takes_model_name = true,
    .run = quantize_run};
