/* Scores a model on labelled rows, or compares it with another. */
#include "cli/open_model.h"
#include "cli/terminal.h"
#include "commands/commands.h"
#include "commands/eval/report.h"
#include "commands/eval/summary.h"
#include "input/user_file.h"

static bool is_precision(Text name)
{
    return text_is(name, "auto") || text_is(name, "f32") || text_is(name, "q8") || text_is(name, "q4");
}

static bool is_saved_run(const char *name)
{
    return !folder_exists(name) && (file_exists(name) || path_ends_with(name, ".jsonl"));
}

/* A saved run is read first, and another model runs first, so that a wrong name costs no time. */
static bool other_run(Evaluation *evaluation, const char *against, const char *name, decisor_options options,
                      Error *error)
{
    if (is_saved_run(against))
        return run_load(&evaluation->other, &evaluation->labelled, against, error);
    if (is_precision(text_of(against)) && !folder_exists(against)) {
        options.precision = against;
    } else {
        name = against;
        options.calibration = NULL;
    }
    return run_model(&evaluation->other, &evaluation->labelled, name, &options, error) ||
           fail_within(error, "--against");
}

static bool evaluation_make(Evaluation *evaluation, const Arguments *arguments, Error *error)
{
    const char *against = argument_last(arguments, OPTION_AGAINST);
    const char *name = NULL;
    decisor_options options;
    LabelledSet *labelled = &evaluation->labelled;
    evaluation->wanted_accuracy = 0.95;
    if (!argument_share(arguments, OPTION_ACCURACY, "0.95", &evaluation->wanted_accuracy, error) ||
        !model_choice_read(arguments, DECISOR_NO_CACHE, &name, &options, error) ||
        !labelled_read(labelled, arguments, against != NULL, error) ||
        (against && !other_run(evaluation, against, name, options, error)) ||
        !run_model(&evaluation->run, labelled, name, &options, error))
        return false;
    for (size_t group = 0; group < GROUP_COUNT; group++) {
        double wanted = evaluation->wanted_accuracy;
        if (!metrics_compute(&evaluation->metrics[group], labelled, &evaluation->run, group, wanted, &evaluation->arena,
                             error) ||
            (against && !metrics_compute(&evaluation->other_metrics[group], labelled, &evaluation->other, group, wanted,
                                         &evaluation->arena, error)))
            return false;
        if (against)
            evaluation->comparisons[group] = runs_compare(labelled, &evaluation->run, &evaluation->other, group);
    }
    return true;
}

static bool report_check(const char *path, Error *error)
{
    if (!path_ends_with(path, ".html") && !path_ends_with(path, ".htm"))
        return fail(error, DECISOR_ERROR_ARGUMENT, "--report writes a page, so its name must end with .html");
    return destination_check(path, error);
}

static bool eval_run(const Arguments *arguments, Error *error)
{
    const char *report = argument_last(arguments, OPTION_REPORT);
    Evaluation evaluation = {0};
    Buffer text = {0};
    bool ok = (!report || report_check(report, error)) && evaluation_make(&evaluation, arguments, error);
    if (ok && argument_last(arguments, OPTION_JSON)) {
        summary_write_json(&evaluation, &text);
        ok = output_line(&text, error);
    } else if (ok) {
        summary_print(&evaluation);
    }
    if (ok && report) {
        report_write(&evaluation, &text);
        ok = buffer_check(&text, error) && file_replace(report, buffer_text(&text), error);
    }
    buffer_free(&text);
    labelled_free(&evaluation.labelled);
    arena_free(&evaluation.run.arena);
    arena_free(&evaluation.other.arena);
    arena_free(&evaluation.arena);
    return ok;
}

const Command eval_command = {
    .name = "eval",
    .summary = "Measure accuracy and calibration on labelled rows",
    .usage = "LABELLED|- [--against MODEL|RESULTS] [--report FILE.html]",
    .examples = "  decisor eval labelled.jsonl --accuracy 0.9 --report report.html\n"
                "  decisor eval tickets.csv --state-column text --questions questions.json --against f32\n",
    .options = DATA_OPTIONS | LABEL_OPTIONS | OPTION_BIT(OPTION_AGAINST) | OPTION_BIT(OPTION_REPORT) |
               OPTION_BIT(OPTION_ACCURACY) | MODEL_OPTIONS | OPTION_BIT(OPTION_JSON),
    .run = eval_run};
