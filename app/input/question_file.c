#include "input/question_file.h"

#include <stdlib.h>

#include "input/text_file.h"

typedef struct {
    size_t object; /* where it starts */
    Text name;     /* as written, with its quotes */
    size_t line;
} Key;

static int key_order(const void *left, const void *right)
{
    const Key *one = left, *other = right;
    int order = one->object == other->object  ? text_compare(one->name, other->name)
                : one->object < other->object ? -1
                                              : 1;
    return order ? order : (one->line > other->line) - (one->line < other->line);
}

/* `json` is well formed. */
static void keys_list(Text json, Buffer *keys)
{
    size_t objects[JSON_MAX_DEPTH + 2] = {0};
    size_t depth = 0;
    Key key = {.line = 1};
    for (size_t at = 0; at < json.length; at++) {
        char c = json.data[at];
        key.line += c == '\n';
        if (c == '{')
            objects[++depth] = at;
        depth -= c == '}';
        key.object = objects[depth];
        if (c == ':')
            buffer_append(keys, &key, sizeof key);
        if (c != '"')
            continue;
        size_t start = at++;
        while (json.data[at] != '"')
            at += json.data[at] == '\\' ? 2 : 1;
        key.name = (Text){json.data + start, at + 1 - start};
    }
}

/* A question or an option that was copied and not renamed would silently replace the first. */
static bool keys_check(Text json, Error *error)
{
    Buffer store = {0};
    keys_list(json, &store);
    Key *keys = (void *)store.data;
    size_t count = store.length / sizeof(Key);
    bool ok = buffer_check(&store, error);
    if (count > 1)
        qsort(keys, count, sizeof(Key), key_order);
    for (size_t i = 1; ok && i < count; i++)
        if (keys[i].object == keys[i - 1].object && text_compare(keys[i].name, keys[i - 1].name) == 0)
            ok = fail(error, DECISOR_ERROR_REQUEST, "line %zu: %.*s is given twice, first in line %zu; rename one",
                      keys[i].line, (int)keys[i].name.length, keys[i].name.data, keys[i - 1].line);
    buffer_free(&store);
    return ok;
}

static bool states_are_in_file(const Arguments *arguments)
{
    const char *state = argument_last(arguments, OPTION_STATE);
    return argument_last(arguments, OPTION_INPUT) || (state && (state[0] == '@' || strcmp(state, "-") == 0));
}

const Json *question_file_read(const char *path, const Arguments *arguments, Arena *arena, Error *error)
{
    TextFile file = {path, argument_last(arguments, OPTION_ENCODING), states_are_in_file(arguments), MAX_JSON_MIB};
    Buffer text = {0};
    const Json *questions = NULL;
    bool ok = text_file_read(file, &text, error) &&
              (((questions = json_parse(arena, buffer_text(&text), DECISOR_ERROR_REQUEST, error)) &&
                keys_check(buffer_text(&text), error)) ||
               fail_within(error, "%s", text_file_name(path)));
    buffer_free(&text);
    if (!ok)
        return NULL;
    const Json *nested = json_get(questions, "questions");
    if (questions->kind == JSON_OBJECT && (!nested || json_is(json_get(nested, "type"), JSON_STRING)))
        return questions;
    error_set(error, DECISOR_ERROR_REQUEST,
              "%s must hold an object from ids to questions, and nothing around it; a whole request goes with "
              "`decisor ask --request`",
              text_file_name(path));
    return NULL;
}
