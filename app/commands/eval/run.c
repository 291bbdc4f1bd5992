#include "commands/eval/run.h"

#include <stdlib.h>

#include "cli/open_model.h"
#include "cli/row_progress.h"
#include "cli/terminal.h"
#include "input/rows/data_set.h"
#include "input/rows/json_lines.h"
#include "input/rows/names.h"
#include "protocol/answer.h"

enum { FAULTS_SHOWN = 3 };

static bool run_start(EvalRun *run, const LabelledSet *labelled, Error *error)
{
    run->probabilities = arena_array(&run->arena, double *, labelled->item_count);
    run->seconds = arena_array(&run->arena, double, labelled->example_count);
    run->precision = run->weights_sha256 = "";
    return !run->arena.failed || fail_memory(error);
}

static bool answers_take(EvalRun *run, const LabelledSet *labelled, const Example *example, const Json *answers,
                         Error *error)
{
    for (size_t i = example->first_item; i < example->first_item + example->item_count; i++) {
        const Question *question = labelled->items[i].question;
        const Json *answer = json_get_text(answers, question->id);
        if (!answer || json_get(answer, "error"))
            continue;
        if (!(run->probabilities[i] = arena_array(&run->arena, double, question->option_count)))
            return fail_memory(error);
        if (!answer_read(question, answer, run->probabilities[i]))
            return fail(error, DECISOR_ERROR_ARGUMENT, "the answer to \"%.*s\" has other options than the question",
                        QUOTED(question->id));
    }
    return true;
}

static bool example_ask(EvalRun *run, const LabelledSet *labelled, size_t index, decisor_model *model, Buffer *body,
                        Error *error)
{
    const Example *example = &labelled->examples[index];
    buffer_truncate(body, 0);
    if (!spool_read(&labelled->bodies, example->body, body, error))
        return false;
    Arena arena = {0};
    const Json *response = response_get(model, buffer_text(body), &arena, &run->seconds[index], error);
    bool ok = response ? answers_take(run, labelled, example, json_get(response, "answers"), error)
                       : fail_within(error, "%s, line %llu", labelled->name, (unsigned long long)example->line);
    arena_free(&arena);
    return ok;
}

bool run_model(EvalRun *run, const LabelledSet *labelled, const char *name, const decisor_options *options,
               Error *error)
{
    OpenModel opened = {0};
    Buffer body = {0};
    bool ok = run_start(run, labelled, error) && open_model_named(&opened, name, options, error);
    run->name = arena_copy(&run->arena, text_of(open_model_fact(&opened, "name")));
    run->precision = arena_copy(&run->arena, text_of(open_model_fact(&opened, "precision")));
    run->weights_sha256 = arena_copy(&run->arena, text_of(open_model_fact(&opened, "weights_sha256")));
    ok = ok && (!run->arena.failed || fail_memory(error));
    RowProgress progress = row_progress_start(0, 0);
    for (size_t i = 0, failed = 0; ok && i < labelled->example_count; i++) {
        if (!example_ask(run, labelled, i, opened.model, &body, error) && (ok = status_spares_others(error->status)) &&
            failed++ < FAULTS_SHOWN) {
            row_progress_end(&progress);
            terminal_note("%s", error->message);
        }
        row_progress_show(&progress, i + 1, failed, (double)(i + 1) / (double)labelled->example_count);
    }
    row_progress_end(&progress);
    buffer_free(&body);
    open_model_close(&opened);
    return ok;
}

static int id_order(const void *left, const void *right)
{
    return text_compare((*(const Example *const *)left)->id, (*(const Example *const *)right)->id);
}

static const Example **examples_sort(EvalRun *run, const LabelledSet *labelled, Error *error)
{
    const Example **sorted = arena_array(&run->arena, const Example *, labelled->example_count);
    if (!sorted) {
        (void)fail_memory(error);
        return NULL;
    }
    for (size_t i = 0; i < labelled->example_count; i++)
        sorted[i] = &labelled->examples[i];
    qsort(sorted, labelled->example_count, sizeof(const Example *), id_order);
    for (size_t i = 1; i < labelled->example_count; i++) {
        if (id_order(&sorted[i - 1], &sorted[i]) == 0) {
            error_set(error, DECISOR_ERROR_ARGUMENT,
                      "%s has the id \"%.*s\" twice, so its rows cannot be paired with a saved run", labelled->name,
                      QUOTED(sorted[i]->id));
            return NULL;
        }
    }
    return sorted;
}

static bool saved_line_take(EvalRun *run, const LabelledSet *labelled, const Example **sorted, Text line,
                            size_t *paired, Error *error)
{
    Arena arena = {0};
    Buffer id = {0};
    const Json *saved = json_parse(&arena, line, DECISOR_ERROR_ARGUMENT, error);
    bool ok = (json_get(saved, "id") && (json_get(saved, "answers") || json_get(saved, "error"))) ||
              fail(error, DECISOR_ERROR_ARGUMENT, "not a row of the JSON Lines that `decisor batch` writes");
    if (ok) {
        json_write_unquoted(&id, json_get(saved, "id"), JSON_SPACED);
        const Example *wanted = &(Example){.id = buffer_text(&id)};
        const Example **found = bsearch(&wanted, sorted, labelled->example_count, sizeof(const Example *), id_order);
        if (found && run->probabilities[(*found)->first_item])
            ok = fail(error, DECISOR_ERROR_ARGUMENT, "the id \"%.*s\" is there twice", QUOTED(wanted->id));
        else if (found)
            ok = answers_take(run, labelled, *found, json_get(saved, "answers"), error);
        *paired += found != NULL;
    }
    buffer_free(&id);
    arena_free(&arena);
    return ok;
}

bool run_load(EvalRun *run, const LabelledSet *labelled, const char *path, Error *error)
{
    Lines lines = {0};
    const Line *line = NULL;
    const Example **sorted = NULL;
    size_t paired = 0;
    run->name = path;
    bool ok = run_start(run, labelled, error) && (sorted = examples_sort(run, labelled, error)) &&
              stream_open(&lines.stream, path, NULL, error);
    while (ok && (ok = json_lines_advance(&lines, &line, error)) && line) {
        Text text = text_trimmed(buffer_text(&line->text));
        ok = saved_line_take(run, labelled, sorted, text, &paired, error) ||
             fail_within(error, "%s, line %llu", path, (unsigned long long)lines.count + 1);
        lines_take(&lines, 1);
    }
    lines_close(&lines);
    return ok &&
           (paired > 0 || fail(error, DECISOR_ERROR_ARGUMENT, "%s has none of the ids of %s", path, labelled->name));
}
