/* Scores a model on labelled rows, or compares it with another. */
#include "cli/open_model.h"
#include "cli/terminal.h"
#include "commands/commands.h"
#include "commands/eval/report.h"
#include "commands/eval/summary.h"
#include "engine/engine.h"
#include "fit/fit_file.h"
#include "input/user_file.h"

static bool is_precision(Text name)
{
    return text_is(name, "auto") || text_is(name, "f32") || text_is(name, "q8") || text_is(name, "q4");
}

static bool is_saved_run(const char *name)
{
    return file_exists(name) ? !path_is_gguf(name) : !folder_exists(name) && path_ends_with(name, ".jsonl");
}

/* A saved run is read first, and another model runs first, so that a wrong name costs no time. */
static bool other_run(Evaluation *evaluation, const Arguments *arguments, const char *name, decisor_options options,
                      Error *error)
{
    const char *against = argument_last(arguments, OPTION_AGAINST);
    if (is_saved_run(against))
        return run_load(&evaluation->other, &evaluation->labelled, against, arguments, error);
    if (is_precision(text_of(against)) && !folder_exists(against)) {
        options.precision = against;
    } else if (strcmp(against, "unfitted") == 0 && !folder_exists(against)) {
        options.fit = NULL;
    } else {
        name = against;
        options.calibration = options.fit = NULL;
    }
    return run_model(&evaluation->other, &evaluation->labelled, name, &options, error) ||
           fail_within(error, "--against");
}

/* A fit is read again for what it knows of its questions: how they are answered, and their learning curves. */
static bool questions_report(Evaluation *evaluation, const char *fit_path, Error *error)
{
    const Fit *fit = fit_path ? fit_read(fit_path, NULL, &evaluation->arena, error) : NULL;
    ReportSources sources = {&evaluation->labelled, &evaluation->run,
                             evaluation->other.name ? &evaluation->other : NULL, evaluation->max_error};
    QuestionReports *reports = &evaluation->questions;
    if ((fit_path && !fit) || !question_reports_make(reports, &sources, &evaluation->arena, error))
        return false;
    for (QuestionReport *report = reports->items; fit && report < reports->items + reports->count; report++) {
        if (!report->has_verdicts || !(report->fitted = fit_find(fit, report->question->id)))
            continue;
        report->max_error = fit->max_error;
        report->certificate.threshold = report->fitted->is_certified ? report->fitted->threshold : NAN;
    }
    question_reports_cover(*reports, evaluation->metrics);
    return true;
}

static bool evaluation_make(Evaluation *evaluation, const Arguments *arguments, Error *error)
{
    const char *against = argument_last(arguments, OPTION_AGAINST);
    const char *answers = argument_last(arguments, OPTION_ANSWERS);
    const char *name = NULL;
    decisor_options options;
    LabelledSet *labelled = &evaluation->labelled;
    if (!max_error_read(arguments, &evaluation->max_error, error) ||
        !model_choice_read(arguments, DECISOR_NO_CACHE, &name, &options, error) ||
        !labelled_read(labelled, arguments, against != NULL, error) ||
        (answers && !run_load(&evaluation->run, labelled, answers, arguments, error)) ||
        (against && !other_run(evaluation, arguments, name, options, error)) ||
        (!answers && !run_model(&evaluation->run, labelled, name, &options, error)))
        return false;
    for (size_t group = 0; group < GROUP_COUNT; group++) {
        if (!metrics_compute(&evaluation->metrics[group], labelled, &evaluation->run, group, &evaluation->arena,
                             error) ||
            (against && !metrics_compute(&evaluation->other_metrics[group], labelled, &evaluation->other, group,
                                         &evaluation->arena, error)))
            return false;
        if (against)
            evaluation->comparisons[group] = runs_compare(labelled, &evaluation->run, &evaluation->other, group);
    }
    return questions_report(evaluation, options.fit, error);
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
    ok = ok && (!report || report_save(&evaluation, report, error));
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
    .usage = "LABELLED|- [--answers RESULTS] [--against MODEL|RESULTS] [--report FILE.html]",
    .examples = "  decisor eval labelled.jsonl --max-error 0.1 --report report.html\n"
                "  decisor eval labelled.jsonl --fit fit.json --against unfitted\n"
                "  decisor eval tickets.csv --state-column text --questions questions.json --against f32\n",
    .options = DATA_OPTIONS | OVERFLOW_OPTIONS | LABEL_OPTIONS | OPTION_BIT(OPTION_AGAINST) |
               OPTION_BIT(OPTION_REPORT) | OPTION_BIT(OPTION_ACCURACY) | OPTION_BIT(OPTION_MAX_ERROR) |
               OPTION_BIT(OPTION_ANSWERS) | MODEL_OPTIONS | OPTION_BIT(OPTION_JSON),
    .run = eval_run};
