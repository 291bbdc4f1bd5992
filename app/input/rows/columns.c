#include "input/rows/columns.h"

#include "input/rows/json_lines.h"
#include "input/rows/names.h"

enum { SHORT_BYTES = 32, SHORT_WORDS = 4, CANDIDATES_SHOWN = 8, BYTES_IN_UNSPACED_WORD = 9 };

/* Rows that are read without being taken. */
typedef struct {
    DataSet *set;
    size_t ahead;
    const Json *fields; /* NULL at the end */
    Arena arena;
} RowSample;

static bool sample_next(RowSample *sample, Error *error)
{
    DataSet *set = sample->set;
    sample->fields = NULL;
    while (!sample->fields && lines_are_in_sample(&set->lines, sample->ahead)) {
        const Line *line = NULL;
        Record record = {.lines = 1};
        Error ignored;
        if (!lines_peek(&set->lines, sample->ahead, &line, error))
            return false;
        if (!line)
            break;
        if (!set->is_table && line_has_value(line))
            sample->fields = json_line_parse(buffer_text(&line->text), &sample->arena, &ignored);
        if (set->is_table && !table_peek(&set->table, &set->lines, sample->ahead, &sample->arena, &record, error))
            return false;
        if (set->is_table && !record.fault && table_has_row(&set->table, &record))
            sample->fields = record_fields(set, &record, &sample->arena);
        sample->fields = json_is(sample->fields, JSON_OBJECT) ? sample->fields : NULL;
        sample->ahead += record.lines;
    }
    return !sample->arena.failed || fail_memory(error);
}

static const Json *sample_member(const RowSample *sample, Text name)
{
    const Json *value = NULL;
    Error ignored; /* the row will report it */
    (void)member_find(sample->fields, name, &value, &ignored);
    return value;
}

/* Those with a letter. Scripts without spaces count a word for every few characters. */
static size_t words_count(Text text)
{
    size_t words = 0;
    size_t unspaced_bytes = 0;
    bool is_counted = false;
    for (size_t i = 0; i < text.length; i++) {
        uint8_t c = (uint8_t)text.data[i];
        bool is_letter = c >= 0x80 || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
        words += is_letter && !is_counted;
        is_counted = c > ' ' && (is_counted || is_letter);
        unspaced_bytes += c >= 0xE0 ? 3 : 0;
    }
    return size_max(words, unspaced_bytes / BYTES_IN_UNSPACED_WORD);
}

static bool has_other_job(const DataSet *set, Text name)
{
    static const char *const known[] = {"questions", "labels", "label", "expected"};
    bool has_job = data_set_names_state(set, name) || names_match(name, set->id_name) ||
                   (set->has_answers && strncmp(name.data, "error", strlen("error")) == 0);
    for (size_t i = 0; i < COUNT_OF(known); i++)
        has_job |= names_match(name, text_of(known[i]));
    for (size_t i = 0; set->questions && i < set->questions->count; i++)
        has_job |= names_match(name, set->questions->members[i].key);
    return has_job;
}

typedef struct {
    Text names[CANDIDATES_SHOWN];
    size_t count;
} StateCandidates;

/* Whether the row has a member that looks more like its text than `state` does. */
static bool candidates_add(StateCandidates *candidates, const RowSample *sample, Text state)
{
    bool has_candidate = false;
    const Json *fields = sample->fields;
    for (const JsonMember *member = fields->members; member < fields->members + fields->count; member++) {
        Text text = json_text(&member->value);
        if (text.length <= state.length || words_count(text) <= size_max(words_count(state), 1) ||
            has_other_job(sample->set, member->key))
            continue;
        has_candidate = true;
        size_t index = 0;
        while (index < candidates->count && text_compare(candidates->names[index], member->key) != 0)
            index++;
        if (index == candidates->count && index < CANDIDATES_SHOWN)
            candidates->names[candidates->count++] = member->key;
    }
    return has_candidate;
}

static bool fail_with_candidates(const DataSet *set, const StateCandidates *candidates, Text example, Error *error)
{
    Buffer names = {0};
    for (size_t i = 0; i < candidates->count; i++)
        buffer_printf(&names, "%s\"%.*s\"", i ? ", " : "", QUOTED(candidates->names[i]));
    const Record *header = &set->table.header;
    Text state = set->is_table ? header->cells[record_find(header, set->state_names[0])] : set->state_names[0];
    error_set(error, DECISOR_ERROR_ARGUMENT,
              "%s: the text could be in \"%.*s\", which holds short values such as \"%.*s\", or in %s; choose with "
              "--state-column",
              set->name, QUOTED(state), QUOTED(example), buffer_text(&names).data);
    buffer_free(&names);
    return false;
}

/* To most people a state is California, or "open". This reads no further than it must, since a pipe may be slow. */
static bool default_state_check(RowSample *sample, Error *error)
{
    const DataSet *set = sample->set;
    StateCandidates candidates = {0};
    Text example = text_of("");
    size_t rows = 0, contested = 0;
    for (;; rows++) {
        if (!sample_next(sample, error))
            return false;
        if (!sample->fields)
            break;
        const Json *state = sample_member(sample, set->state_names[0]);
        Text text = json_text(state);
        if (!json_is(state, JSON_STRING) || text.length > SHORT_BYTES || words_count(text) > SHORT_WORDS ||
            sample_member(sample, text_of("questions")))
            return true;
        example = example.length > 0 ? example : text;
        contested += candidates_add(&candidates, sample, text);
        if (contested == 0 && !set->is_table)
            return true;
    }
    return 4 * contested <= rows || fail_with_candidates(set, &candidates, example, error);
}

static bool id_member_check(RowSample *sample, Error *error)
{
    size_t rows = 0;
    do {
        if (!sample_next(sample, error))
            return false;
    } while (sample->fields && ++rows && !sample_member(sample, sample->set->id_name));
    return sample->fields || rows == 0 ||
           fail(error, DECISOR_ERROR_ARGUMENT, "%s has no member \"%s\" for --id-column", sample->set->name,
                sample->set->id_name.data);
}

static bool column_require(const DataSet *set, const Json *header, Text name, const char *reason, Error *error)
{
    const Json *found = NULL;
    if (!member_find(header, name, &found, error))
        return fail_within(error, "%s", set->name);
    return found || !reason ||
           fail(error, DECISOR_ERROR_ARGUMENT, "%s has no column \"%s\"%s", set->name, name.data, reason);
}

static bool header_check(DataSet *set, bool needs_id, Error *error)
{
    const Json *header = record_fields(set, &set->table.header, &set->arena);
    if (!header)
        return fail_memory(error);
    for (size_t i = 0; i < set->state_count; i++)
        if (!column_require(set, header, set->state_names[i], " for --state-column", error))
            return false;
    return column_require(set, header, set->id_name, needs_id ? " for --id-column" : NULL, error) &&
           (set->questions ||
            column_require(set, header, text_of("questions"), "; give them with --questions FILE", error));
}

bool columns_check(DataSet *set, const Arguments *arguments, Error *error)
{
    bool needs_id = argument_last(arguments, OPTION_ID_COLUMN) != NULL;
    RowSample ids = {.set = set}, states = {.set = set};
    bool ok = (set->is_table ? header_check(set, needs_id, error) : !needs_id || id_member_check(&ids, error)) &&
              (set->has_state_column || default_state_check(&states, error));
    arena_free(&ids.arena);
    arena_free(&states.arena);
    return ok;
}
