#include "commands/eval/label_source.h"

#include "input/rows/answer_columns.h"
#include "input/rows/json_lines.h"
#include "input/rows/names.h"

typedef struct LabelColumn {
    const char *value; /* NAME or ID=NAME; an id and a name may each hold "=" too */
    bool was_found;
} LabelColumn;

bool label_source_open(LabelSource *source, DataSet *set, const Arguments *arguments, Error *error)
{
    source->set = set;
    source->columns = arena_array(&set->arena, LabelColumn, argument_count(arguments, OPTION_LABEL_COLUMN));
    if (!source->columns)
        return fail_memory(error);
    for (const Argument *argument = arguments->items; argument < arguments->items + arguments->count; argument++)
        if (argument->id == OPTION_LABEL_COLUMN)
            source->columns[source->column_count++].value = argument->value;
    return true;
}

/* As member_find(), among the fields that are neither the state nor answers. */
static bool field_find(LabelSource *source, DataRow *row, const Question *question, Text name, const Json **value,
                       Error *error)
{
    enum { ENOUGH = 8 };
    const DataSet *set = source->set;
    JsonMember members[ENOUGH];
    Json fields = {JSON_OBJECT, 0, .members = members};
    for (size_t i = 0; i < row->fields->count && fields.count < ENOUGH; i++) {
        const JsonMember *member = &row->fields->members[i];
        if (!names_match(member->key, name) || data_set_names_state(set, member->key))
            continue;
        if (set->is_table && column_is_answer(&set->table.header, i, question))
            source->answer_column = member->key;
        else
            members[fields.count++] = *member;
    }
    if (!member_find(&fields, name, value, error))
        return false;
    for (size_t i = 0; *value && i < fields.count; i++)
        if (*value == &members[i].value)
            *value = json_get_text(row->fields, members[i].key);
    return true;
}

/* A field may hold one label, or an object of them by question; in a table, as JSON. */
static bool object_read(const LabelSource *source, DataRow *row, const Json **field, Error *error)
{
    return !source->set->is_table || text_trimmed(json_text(*field)).data[0] != '{' ||
           (*field = json_line_parse(json_text(*field), &row->arena, error)) || fail_within(error, "labels");
}

static bool named_label_find(LabelSource *source, DataRow *row, const Question *question, const Json **label,
                             bool *is_named, Error *error)
{
    const LabelColumn *used = NULL;
    for (LabelColumn *column = source->columns; column < source->columns + source->column_count; column++) {
        Text name = text_of(column->value);
        Text id = question->id;
        bool is_own =
            name.length > id.length && name.data[id.length] == '=' && memcmp(name.data, id.data, id.length) == 0;
        const Json *field = NULL;
        if (!field_find(source, row, question, is_own ? text_of(name.data + id.length + 1) : name, &field, error) ||
            !object_read(source, row, &field, error))
            return false;
        column->was_found |= field != NULL;
        *is_named |= is_own || !strchr(name.data, '=') || field;
        if (json_is(field, JSON_OBJECT)) {
            if (!member_find(field, id, &field, error))
                return false;
        } else if (!is_own && row->questions->count > 1 && !json_is_falsy(field)) {
            return fail(error, DECISOR_ERROR_ARGUMENT,
                        "the row has several questions, so say which one \"%s\" labels, as in --label-column '%.*s=%s'",
                        name.data, QUOTED(id), name.data);
        }
        if (field && used)
            return fail(error, DECISOR_ERROR_ARGUMENT, "--label-column gives it both \"%s\" and \"%s\"", used->value,
                        column->value);
        used = field ? column : used;
        *label = field ? field : *label;
    }
    return true;
}

static bool usual_label_find(LabelSource *source, DataRow *row, const Question *question, const Json **label,
                             Error *error)
{
    const Json *labels = NULL, *single = NULL;
    if (!field_find(source, row, question, text_of("labels"), &labels, error) ||
        (json_is_missing(labels) && !field_find(source, row, question, text_of("expected"), &labels, error)) ||
        !object_read(source, row, &labels, error))
        return false;
    if (json_is(labels, JSON_OBJECT))
        return member_find(labels, question->id, label, error);
    if (!field_find(source, row, question, question->id, label, error))
        return false;
    if (*label)
        return true;
    if (!field_find(source, row, question, text_of("label"), &single, error))
        return false;
    if (json_is(single, JSON_OBJECT))
        return member_find(single, question->id, label, error);
    *label = row->questions->count > 1 ? NULL : labels ? labels : single;
    return true;
}

bool label_find(LabelSource *source, DataRow *row, const Question *question, const Json **label, Error *error)
{
    bool is_named = false;
    *label = NULL;
    if (!named_label_find(source, row, question, label, &is_named, error))
        return false;
    if (is_named)
        return true;
    if (!usual_label_find(source, row, question, label, error))
        return false;
    /* In a --questions file, `label` would be the same for all rows, and so is a caption. */
    return !json_is_missing(*label) || row->questions == source->set->questions ||
           member_find(json_get_text(row->questions, question->id), text_of("label"), label, error);
}

bool label_source_check(const LabelSource *source, Error *error)
{
    for (const LabelColumn *column = source->columns; column < source->columns + source->column_count; column++) {
        if (column->was_found)
            continue;
        const char *equals = strchr(column->value, '=');
        Text name = text_of(equals ? equals + 1 : column->value);
        if (source->answer_column.data && names_match(source->answer_column, name))
            return fail(error, DECISOR_ERROR_ARGUMENT,
                        "%s: the column \"%s\" holds the answers of `decisor batch`, not labels; if you have corrected "
                        "them, rename it",
                        source->set->name, name.data);
        return fail(error, DECISOR_ERROR_ARGUMENT, "%s has no such %s for --label-column %s", source->set->name,
                    equals ? "question or column" : "column or member", column->value);
    }
    return true;
}
