/* Answers a data set's rows in order, in constant memory. */
#include "base/decimal.h"
#include "base/system.h"
#include "cli/row_progress.h"
#include "cli/terminal.h"
#include "commands/batch/identity.h"
#include "commands/batch/output.h"
#include "commands/batch/window.h"
#include "commands/batch/writer.h"

enum { FAULTS_SHOWN = 3 };

typedef struct {
    DataSet set;
    DataRow row; /* the next to go to the model */
    Writer writer;
    OpenModel opened;
    Window window;
    Output output;
    Meter meter;
    Buffer text;
    Arena arena;
} Batch;

/* A pipe has no hash of its own, so the rows that are done are compared as they go by. */
static bool done_rows_skip(Batch *batch, Error *error)
{
    const Checkpoint *at = &batch->output.at;
    while (batch->set.count < at->rows) {
        if (!data_set_read(&batch->set, &batch->row, error))
            return false;
        if (batch->row.number == 0)
            break;
    }
    bool is_same = batch->set.count == at->rows && (at->rows == 0 || batch->row.checksum == at->input_crc32);
    batch->meter = meter_start(at->rows, batch->row.progress);
    if (is_same && at->is_finished) {
        if (!data_set_read(&batch->set, &batch->row, error))
            return false;
        is_same = batch->row.number == 0;
    }
    if (is_same)
        return true;
    error_set(error, DECISOR_ERROR_ARGUMENT, "the input changed%s",
              batch->output.is_version_1 ? ", or the release that began it read its rows otherwise" : "");
    return output_refuse(&batch->output, error);
}

static bool oldest_write(Batch *batch, Error *error)
{
    Slot *slot = window_await(&batch->window);
    DataRow *row = &slot->row;
    Checkpoint *at = &batch->output.at;
    if (slot->error.status != DECISOR_OK && !status_spares_others(slot->error.status))
        return fail(error, slot->error.status, "%s, line %s: %s", batch->set.name, count_text(row->line).text,
                    slot->error.message);
    buffer_truncate(&batch->text, 0);
    if ((slot->error.status != DECISOR_OK && !data_row_refuse(row, slot->error.message, error)) ||
        !writer_row(&batch->writer, row, buffer_text(&slot->response), &batch->text, error) ||
        !output_write(&batch->output, buffer_text(&batch->text), error))
        return false;
    at->rows++;
    at->input_crc32 = row->checksum;
    if (row->fault && at->failed_rows++ < FAULTS_SHOWN) {
        meter_end(&batch->meter);
        terminal_note("%s, %s", batch->set.name, row->fault);
    }
    meter_show(&batch->meter, at->rows, at->failed_rows, row->progress);
    window_drop(&batch->window);
    return output_save(&batch->output, false, error);
}

/* Where the input breaks off, the rows before that are still written. */
static bool rows_answer(Batch *batch, Error *error)
{
    Window *window = &batch->window;
    Error input_error;
    bool is_readable = true;
    for (bool has_more = true; has_more || window->count > 0;) {
        if (window->count > 0 &&
            (!has_more || window_is_full(window) || window_has_answer(window) || !lines_are_ready(&batch->set.lines))) {
            if (!oldest_write(batch, error))
                return false;
            continue;
        }
        is_readable = data_set_read(&batch->set, &batch->row, &input_error);
        has_more = is_readable && batch->row.number > 0;
        if (has_more)
            window_add(window, &batch->row);
    }
    if (!is_readable)
        *error = input_error;
    return is_readable;
}

static bool job_continue(Batch *batch, Error *error)
{
    Output *output = &batch->output;
    uint64_t before = output->at.rows;
    if (before > 0)
        terminal_note("resuming %s after row %s", output->name, count_text(before).text);
    if (output->is_version_1)
        terminal_note("release 0.1.0 began it, so it goes on in that form, and as with --raw-input");
    if (!output_begin(output, error) ||
        (output->at.output_bytes == 0 && (!writer_header(&batch->writer, &batch->text, error) ||
                                          !output_write(output, buffer_text(&batch->text), error))))
        return false;
    bool ok = rows_answer(batch, error);
    meter_end(&batch->meter);
    output->at.is_finished = ok;
    if (ok && output_save(output, true, error)) {
        terminal_note("%s rows in %.1f s", count_text(output->at.rows - before).text,
                      system_seconds() - batch->meter.started_at);
        return true;
    }
    Error ignored;
    if (!ok)
        (void)output_save(output, true, &ignored);
    if (output->is_resumable && error->status != DECISOR_ERROR_ARGUMENT)
        terminal_note("stopped after row %s; the same command resumes there", count_text(output->at.rows).text);
    return false;
}

/* A job of version 1 ends as it began, so that its file is of one piece. Its model had raw input. */
static bool job_open(Batch *batch, const Arguments *arguments, const char *path, Error *error)
{
    const char *name = NULL;
    decisor_options options;
    Output *output = &batch->output;
    output->is_version_1 = output_is_version_1(path);
    if (!model_name_read(arguments, &name, error) ||
        !model_options_read(arguments, DECISOR_NO_CACHE | (output->is_version_1 ? DECISOR_RAW_INPUT : 0), &options,
                            error) ||
        !data_set_open(&batch->set, arguments, error) || !data_set_rehearse(&batch->set, error) ||
        !writer_open(&batch->writer, path, &batch->set, arguments, error) ||
        !open_model_named(&batch->opened, name, &options, error))
        return false;
    batch->window.model = batch->opened.model;
    if (output->is_version_1)
        writer_continue_version_1(&batch->writer, path);
    const char delimiter[] = {batch->writer.delimiter, '\0'};
    const Json *identity = identity_make(&batch->set, &batch->opened, &options, delimiter, &batch->arena, error);
    return identity && output_open(output, path, identity, error) &&
           (!output->is_version_1 || identity_check_version_1(&batch->set, error) || output_refuse(output, error));
}

static bool job_run(Batch *batch, const Arguments *arguments, Error *error)
{
    const char *path = argument_last(arguments, OPTION_OUTPUT_FILE);
    path = path && strcmp(path, "-") == 0 ? NULL : path;
    if (!job_open(batch, arguments, path, error) || !done_rows_skip(batch, error))
        return false;
    const Checkpoint *at = &batch->output.at;
    if (at->is_finished)
        terminal_note("%s is finished already, with %s rows", path, count_text(at->rows).text);
    else if (!job_continue(batch, error))
        return false;
    return at->failed_rows == 0 ||
           fail(error, DECISOR_ERROR_SYSTEM, "%s of %s rows failed; each has an error in the output",
                count_text(at->failed_rows).text, count_text(at->rows).text);
}

static bool batch_run(const Arguments *arguments, Error *error)
{
    Batch batch = {0};
    window_init(&batch.window);
    bool ok = job_run(&batch, arguments, error);
    open_model_close(&batch.opened);
    window_free(&batch.window);
    output_close(&batch.output);
    writer_close(&batch.writer);
    data_row_free(&batch.row);
    data_set_close(&batch.set);
    buffer_free(&batch.text);
    arena_free(&batch.arena);
    return ok;
}

const Command batch_command = {
    .name = "batch",
    .summary = "Answer every row of a JSON Lines, CSV or TSV file",
    .usage = "INPUT|- [-o OUTPUT.jsonl|.csv|.tsv] [--questions FILE]",
    .examples = "  decisor batch tickets.csv --state-column text --questions questions.json -o labelled.csv\n"
                "  zcat requests.jsonl.gz | decisor batch - > answers.jsonl\n",
    .options = DATA_OPTIONS | OPTION_BIT(OPTION_OUTPUT_FILE) | MODEL_OPTIONS,
    .run = batch_run};
