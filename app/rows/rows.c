#include "rows/rows.h"

#include <inttypes.h>
#include <strings.h>

#include "request_flags.h"
#include "rows/names.h"

bool path_ends_with(const char *path, const char *ending)
{
    return strlen(path) >= strlen(ending) && strcasecmp(path + strlen(path) - strlen(ending), ending) == 0;
}

static bool blank_lines_skip(Lines *lines, const Line **line, Error *error)
{
    while (lines_peek(lines, 0, line, error)) {
        if (!*line || (*line)->fault || text_trimmed(buffer_text(&(*line)->text)).length > 0)
            return true;
        lines_take(lines, 1);
    }
    return false;
}

static bool questions_load(DataSet *set, const char *path, Error *error)
{
    if (strcmp(path, "-") == 0 && strcmp(set->path, "-") == 0)
        return fail(error, DECISOR_ERROR_ARGUMENT, "the rows and the questions cannot both come from standard input");
    if (!(set->questions = question_file_read(path, &set->arena, error)))
        return false;
    Request request = {0};
    JsonMember members[] = {{text_of("state"), {JSON_STRING, 0, .text = ""}}, {text_of("questions"), *set->questions}};
    bool ok = request_read(&request, &(Json){JSON_OBJECT, COUNT_OF(members), .members = members}, error) &&
              request_check_questions(&request, error);
    request_free(&request);
    return ok || fail_within(error, "%s", path);
}

static const Json *record_fields(const Table *table, const Record *record, Arena *arena)
{
    Json *fields = arena_array(arena, Json, 1);
    JsonMember *members = arena_array(arena, JsonMember, table->header.count);
    if (!fields || !members)
        return NULL;
    for (size_t i = 0; i < table->header.count; i++) {
        Text cell = i < record->count ? record->cells[i] : text_of("");
        members[i] = (JsonMember){table->header.cells[i], {JSON_STRING, cell.length, .text = cell.data}};
    }
    *fields = (Json){JSON_OBJECT, table->header.count, .members = members};
    return fields;
}

static bool header_check(DataSet *set, Error *error)
{
    const Json *fields = record_fields(&set->table, &set->table.header, &set->arena);
    const Json *state = NULL, *id = NULL, *questions = NULL;
    if (!fields)
        return fail_memory(error);
    if (!member_find(fields, set->state_name, &state, error) || !member_find(fields, set->id_name, &id, error) ||
        (!set->questions && !member_find(fields, text_of("questions"), &questions, error)))
        return fail_within(error, "%s", set->name);
    if (set->needs_id && !id)
        return fail(error, DECISOR_ERROR_ARGUMENT, "%s has no column \"%s\" for --id-column", set->name,
                    set->id_name.data);
    return set->questions || questions ||
           fail(error, DECISOR_ERROR_ARGUMENT, "%s has no column \"questions\"; give them with --questions FILE",
                set->name);
}

static bool kind_choose(DataSet *set, Error *error)
{
    const Line *line = NULL;
    if (!blank_lines_skip(&set->lines, &line, error))
        return false;
    Text first = line ? text_trimmed(buffer_text(&line->text)) : text_of("");
    Text second = first.length > 0 ? text_trimmed((Text){first.data + 1, first.length - 1}) : first;
    bool is_array = first.length > 0 && first.data[0] == '[' && (second.length == 0 || second.data[0] == '{');
    if (is_array || text_is(first, "{"))
        return fail(error, DECISOR_ERROR_ARGUMENT,
                    "%s is one JSON document, not one object a line; `jq -c '.%s'` converts it", set->name,
                    is_array ? "[]" : "");
    bool is_named_json = path_ends_with(set->path, ".jsonl") || path_ends_with(set->path, ".ndjson") ||
                         path_ends_with(set->path, ".json");
    set->is_table = line && !is_named_json && (first.length == 0 || first.data[0] != '{');
    return !set->is_table || (table_open(&set->table, &set->lines, set->state_name, error) && header_check(set, error));
}

bool data_set_open(DataSet *set, const Arguments *arguments, Error *error)
{
    const char *state = argument_last(arguments, OPTION_STATE_COLUMN);
    const char *id = argument_last(arguments, OPTION_ID_COLUMN);
    const char *questions = argument_last(arguments, OPTION_QUESTIONS);
    if (!(set->path = argument_last(arguments, OPTION_INPUT)))
        return fail(error, DECISOR_ERROR_ARGUMENT, "name a JSON Lines, CSV or TSV file, or - for standard input");
    if (argument_count(arguments, OPTION_QUESTIONS) > 1)
        return fail(error, DECISOR_ERROR_ARGUMENT, "give one --questions file that holds them all");
    set->state_name = text_of(state ? state : "state");
    set->id_name = text_of(id ? id : "id");
    set->needs_id = id != NULL;
    if ((questions && !questions_load(set, questions, error)) || !stream_open(&set->lines.stream, set->path, error))
        return false;
    set->name = set->lines.stream.name;
    return kind_choose(set, error);
}

bool data_row_refuse(DataRow *row, const char *message, Error *error)
{
    Error fault;
    error_set(&fault, DECISOR_ERROR_REQUEST, "line %" PRIu64 ": %s", row->line, message);
    row->fault = arena_copy(&row->arena, text_of(fault.message));
    return row->fault || fail_memory(error);
}

static const Json *line_json_parse(Text text, Arena *arena, Error *error)
{
    static const char only_line[] = "line 1, ";
    const Json *value = json_parse(arena, text, DECISOR_ERROR_REQUEST, error);
    char *place = value ? NULL : strstr(error->message, only_line);
    if (place)
        memmove(place, place + strlen(only_line), strlen(place + strlen(only_line)) + 1);
    return value;
}

/* These fail with DECISOR_ERROR_REQUEST where only the row is at fault. `line` stays 0 at the end of the input. */
static bool object_read(DataSet *set, DataRow *row, Error *error)
{
    const Line *line = NULL;
    if (!blank_lines_skip(&set->lines, &line, error))
        return false;
    if (!line)
        return true;
    row->line = set->lines.count + 1;
    const Json *value = line_json_parse(text_trimmed(buffer_text(&line->text)), &row->arena, error);
    row->fields = json_is(value, JSON_OBJECT) ? value : NULL;
    const char *fault = line->fault;
    lines_take(&set->lines, 1);
    if (fault)
        return fail(error, DECISOR_ERROR_REQUEST, "%s", fault);
    return value && (row->fields ||
                     fail(error, DECISOR_ERROR_REQUEST, "a row must be a JSON object, not %s", json_kind_name(value)));
}

static bool record_read(DataSet *set, DataRow *row, Error *error)
{
    Record record;
    if (!table_read(&set->table, &set->lines, &row->arena, &record, error))
        return false;
    if (record.lines == 0)
        return true;
    row->line = set->lines.count - record.lines + 1;
    if (!(row->fields = record_fields(&set->table, &record, &row->arena)))
        return fail_memory(error);
    return !record.fault || fail(error, DECISOR_ERROR_REQUEST, "%s", record.fault);
}

/* A cell's line breaks are the file's, so they must not move the answer. */
static void cell_state_write(Buffer *body, Text cell)
{
    Buffer text = {0};
    for (size_t i = 0; i < cell.length; i++)
        if (cell.data[i] != '\r' || cell.data[i + 1] != '\n')
            buffer_append(&text, cell.data[i] == '\r' ? "\n" : cell.data + i, 1);
    json_write_string(body, buffer_text(&text));
    body->failed |= text.failed;
    buffer_free(&text);
}

static bool questions_find(const DataSet *set, DataRow *row, Error *error)
{
    if ((!set->is_table || !set->questions) && !member_find(row->fields, text_of("questions"), &row->questions, error))
        return false;
    if (set->is_table && row->questions &&
        !(row->questions = line_json_parse(json_text(row->questions), &row->arena, error)))
        return fail_within(error, "questions");
    row->questions = json_is_missing(row->questions) ? set->questions : row->questions;
    return row->questions ||
           fail(error, DECISOR_ERROR_REQUEST, "the row has no questions; give them there, or with --questions FILE");
}

static bool body_write(const DataSet *set, DataRow *row, Error *error)
{
    static const char *const passed_on[] = {"images", "videos", "assets", "options"};
    if (!member_find(row->fields, set->state_name, &row->state, error) || !questions_find(set, row, error))
        return false;
    if (!row->state)
        return fail(error, DECISOR_ERROR_REQUEST, "the row has no \"%s\"; --state-column names another member",
                    set->state_name.data);
    if (set->is_table && text_trimmed(json_text(row->state)).length == 0)
        return fail(error, DECISOR_ERROR_REQUEST, "the \"%s\" cell is empty", set->state_name.data);
    buffer_append_string(&row->body, "{\"state\":");
    if (set->is_table)
        cell_state_write(&row->body, json_text(row->state));
    else
        json_write(&row->body, row->state, JSON_COMPACT);
    json_add_key(&row->body, "questions");
    json_write(&row->body, row->questions, JSON_COMPACT);
    for (size_t i = 0; !set->is_table && i < COUNT_OF(passed_on); i++) {
        if (json_get(row->fields, passed_on[i])) {
            json_add_key(&row->body, passed_on[i]);
            json_write(&row->body, json_get(row->fields, passed_on[i]), JSON_COMPACT);
        }
    }
    buffer_append_string(&row->body, "}");
    return buffer_check(&row->body, error);
}

static bool id_find(const DataSet *set, DataRow *row, Error *error)
{
    bool ok = member_find(row->fields, set->id_name, &row->id, error);
    if (ok && !json_is_missing(row->id) && !json_is_string(row->id, ""))
        return true;
    enum { DIGITS = 24 };
    Json *id = arena_array(&row->arena, Json, 1);
    char *digits = arena_array(&row->arena, char, DIGITS);
    if (!id || !digits)
        return fail_memory(error);
    *id = (Json){JSON_INTEGER, (size_t)snprintf(digits, DIGITS, "%" PRIu64, row->number), .text = digits};
    row->id = id;
    return ok;
}

bool data_set_read(DataSet *set, DataRow *row, Error *error)
{
    data_row_free(row);
    Error fault = {DECISOR_OK, ""};
    bool ok = set->is_table ? record_read(set, row, &fault) : object_read(set, row, &fault);
    row->checksum = set->lines.checksum;
    row->progress = lines_progress(&set->lines);
    if (row->line > 0) {
        row->number = ++set->count;
        ok = id_find(set, row, &fault) && ok && body_write(set, row, &fault);
    }
    if (ok)
        return true;
    *error = fault;
    return row->line > 0 && fault.status == DECISOR_ERROR_REQUEST && data_row_refuse(row, fault.message, error);
}

void data_row_free(DataRow *row)
{
    buffer_free(&row->body);
    arena_free(&row->arena);
    *row = (DataRow){0};
}

void data_set_close(DataSet *set)
{
    lines_close(&set->lines);
    arena_free(&set->table.arena);
    arena_free(&set->arena);
    *set = (DataSet){0};
}
