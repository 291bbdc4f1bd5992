#include "protocol/openai.h"

#include "protocol/attachment.h"

static bool is_image(const Json *part)
{
    return json_is_string(json_get(part, "type"), "input_image");
}

/* `lines` counts the texts so far. */
static void line_append(Buffer *state, size_t *lines, const Json *text)
{
    buffer_append_string(state, (*lines)++ > 0 ? "\n" : "");
    buffer_append_text(state, json_text(text));
}

static bool part_append(Request *outer, Buffer *state, size_t *lines, const Json *part, Error *error)
{
    if (is_image(part))
        return true;
    const Json *text = json_is_string(json_get(part, "type"), "input_text") ? json_get(part, "text") : NULL;
    if (!json_is(text, JSON_STRING))
        return request_refuse(outer, (Fault){.field = "input"}, error,
                              "input: each part must be {\"type\": \"input_text\", \"text\": ...} or "
                              "{\"type\": \"input_image\", \"image_url\": ...}");
    line_append(state, lines, text);
    return true;
}

/* The state is the messages' texts, one after another on lines of their own. */
static bool input_join(Request *outer, Buffer *state, const Json *input, Error *error)
{
    if (!json_is(input, JSON_STRING) && !json_is(input, JSON_ARRAY))
        return request_refuse(outer, (Fault){.field = "input"}, error,
                              "input must be a string or an array of user messages; found %s. (When questions is an "
                              "array, the body is read as OpenAI's; with state, questions is an object.)",
                              json_kind_name(input));
    buffer_append_text(state, json_text(input));
    size_t lines = 0;
    for (size_t i = 0; input->kind == JSON_ARRAY && i < input->count; i++) {
        const Json *content = json_get(&input->items[i], "content");
        if (!json_is_string(json_get(&input->items[i], "role"), "user") ||
            (!json_is(content, JSON_STRING) && !json_is(content, JSON_ARRAY)))
            return request_refuse(outer, (Fault){.field = "input"}, error,
                                  "input[%zu] must be a message with the role \"user\" and some content", i);
        if (content->kind == JSON_STRING)
            line_append(state, &lines, content);
        for (size_t j = 0; content->kind == JSON_ARRAY && j < content->count; j++)
            if (!part_append(outer, state, &lines, &content->items[j], error))
                return false;
    }
    return true;
}

static void member_copy(Buffer *output, const char *key, const Json *value)
{
    json_add_key(output, key);
    json_write(output, value, JSON_COMPACT);
}

/* A level is its label, then its description if it has one. */
static bool item_translate(Buffer *output, const Json *item, bool is_level)
{
    const Json *name = json_get(item, is_level ? "label" : "value");
    const Json *description = json_get(item, "description");
    if (json_is_missing(name) || name->kind > JSON_STRING)
        return false;
    Buffer text = {0};
    json_write_unquoted(&text, name, JSON_COMPACT);
    json_add_comma(output);
    if (is_level && !json_is_falsy(description)) {
        buffer_append_string(&text, ": ");
        json_write_unquoted(&text, description, JSON_COMPACT);
    }
    buffer_append_string(output, is_level ? "" : "{\"key\":");
    json_write_string(output, buffer_text(&text));
    if (!is_level) {
        member_copy(output, "description", description);
        buffer_append_string(output, "}");
    }
    output->failed |= text.failed;
    buffer_free(&text);
    return true;
}

static bool question_check_spelling(Request *outer, const Json *question, size_t index, Error *error)
{
    const Json *items = json_get(question, json_is_string(json_get(question, "type"), "score") ? "levels" : "choices");
    Misspelling slip = misspelling_find(question, FIELDS_OF_OPENAI_QUESTION);
    for (size_t i = 0; !slip.sent && json_is(items, JSON_ARRAY) && i < items->count; i++)
        slip = misspelling_find(&items->items[i], FIELDS_OF_OPENAI_ITEM);
    return !slip.sent || request_refuse(outer, (Fault){.field = "questions"}, error,
                                        "questions[%zu]: " MISSPELLING_FORMAT, index, slip.sent, slip.meant);
}

static bool question_translate(Request *outer, Buffer *output, const Json *question, size_t index, Error *error)
{
    const Fault fault = {.field = "questions"};
    const Json *name = json_get(question, "name");
    const Json *type = json_get(question, "type");
    bool is_predicate = json_is_string(type, "predicate");
    bool is_score = json_is_string(type, "score");
    if (!is_predicate && !is_score && !json_is_string(type, "choice"))
        return request_refuse(outer, fault, error, "questions[%zu].type must be predicate, choice or score", index);
    if (!json_is_missing(name) && name->kind != JSON_STRING)
        return request_refuse(outer, fault, error, "questions[%zu].name must be a string", index);
    if (json_text(name).length > 0)
        json_add_key_text(output, json_text(name));
    else
        buffer_printf(output, "%s\"questions[%zu]\":", index ? "," : "", index);
    buffer_printf(output, "{\"type\":\"%s\"", is_predicate ? "noul" : type->text);
    member_copy(output, "instructions", json_get(question, "instructions"));
    if (!is_predicate) {
        const char *field = is_score ? "levels" : "choices";
        const Json *items = json_get(question, field);
        bool ok = json_is(items, JSON_ARRAY);
        buffer_printf(output, ",\"%s\":[", field);
        for (size_t i = 0; ok && i < items->count; i++)
            ok = item_translate(output, &items->items[i], is_score);
        if (!ok)
            return request_refuse(outer, fault, error, "questions[%zu].%s must be an array of objects with a %s", index,
                                  field, is_score ? "label" : "value");
        buffer_append_string(output, "]");
    }
    buffer_append_string(output, "}");
    return true;
}

const Json *openai_translate(Request *outer, const Json *body, Error *error)
{
    static const char *const kept[] = {"model", "options", "images", "files", "videos", "assets"};
    const Json *questions = json_get(body, "questions");
    Buffer state = {0};
    Buffer text = {0};
    bool ok = request_check_spelling(outer, body, FIELDS_OF_REQUEST, error) &&
              input_join(outer, &state, json_get(body, "input"), error) && buffer_check(&state, error);
    buffer_append_string(&text, "{");
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        member_copy(&text, kept[i], json_get(body, kept[i]));
    json_add_text(&text, "state", buffer_text(&state));
    buffer_append_string(&text, ",\"questions\":{");
    for (size_t i = 0; ok && i < questions->count; i++)
        ok = question_check_spelling(outer, &questions->items[i], i, error) &&
             question_translate(outer, &text, &questions->items[i], i, error);
    buffer_append_string(&text, "}}");
    const Json *translated =
        ok && buffer_check(&text, error) ? request_parse_json(outer, buffer_text(&text), error) : NULL;
    buffer_free(&state);
    buffer_free(&text);
    if (!translated || json_get(translated, "questions")->count == questions->count)
        return translated;
    request_refuse(outer, (Fault){.field = "questions"}, error, "questions: no two may have the same name");
    return NULL;
}

bool openai_attach_images(Request *request, const Json *body, Error *error)
{
    const Json *input = json_get(body, "input");
    for (size_t i = 0; json_is(input, JSON_ARRAY) && i < input->count; i++) {
        const Json *content = json_get(&input->items[i], "content");
        for (size_t j = 0; json_is(content, JSON_ARRAY) && j < content->count; j++) {
            if (!is_image(&content->items[j]))
                continue;
            const char *label = attachment_label(request, "input[%zu].content[%zu].image_url", i, j);
            if (!attachment_read(request, false, label, json_get(&content->items[j], "image_url"), error))
                return false;
        }
    }
    return true;
}

static void distribution_write(Buffer *output, const Json *sent, const Question *question, const ResponseStyle *style)
{
    bool is_score = question->type == QUESTION_SCORE;
    const Json *items = json_get(sent, is_score ? "levels" : "choices")->items;
    const double *probabilities = question->probabilities;
    size_t count = question->option_count;
    if (is_score)
        json_add_double(output, "score", answer_score(probabilities, count));
    else
        member_copy(output, "choice", json_get(&items[answer_best(probabilities, count)], "value"));
    json_add_double(output, "confidence", answer_confidence(style->confidence, question->type, probabilities, count));
    buffer_append_string(output, ",\"probabilities\":[");
    for (size_t i = 0; i < count; i++) {
        const char *name = is_score ? "label" : "value";
        json_add_comma(output);
        buffer_append_string(output, "{");
        if (is_score)
            json_add_count(output, "value", i);
        member_copy(output, name, json_get(&items[i], name));
        json_add_double(output, "probability", probabilities[i]);
        buffer_append_string(output, "}");
    }
    buffer_append_string(output, "]");
}

/* The cache's share is given as 0, so that a response never depends on what was asked before. */
void openai_write_response(Buffer *output, const Json *body, const Request *request, const ResponseStyle *style)
{
    buffer_append_string(output, "{");
    json_add_string(output, "model", style->model);
    buffer_append_string(output, ",\"answers\":[");
    for (size_t i = 0; i < request->question_count; i++) {
        const Json *sent = &json_get(body, "questions")->items[i];
        const Question *question = &request->questions[i];
        json_add_comma(output);
        buffer_append_string(output, "{");
        member_copy(output, "type", json_get(sent, "type"));
        member_copy(output, "name", json_get(sent, "name"));
        if (question->type == QUESTION_NOUL)
            json_add_double(output, "probability", question->probabilities[1]);
        else
            distribution_write(output, sent, question, style);
        buffer_append_string(output, "}");
    }
    buffer_printf(output,
                  "],\"usage\":{\"input_tokens\":%zu,\"output_tokens\":0,\"total_tokens\":%zu,"
                  "\"input_tokens_details\":{\"cached_tokens\":0,\"cache_write_tokens\":0},"
                  "\"output_tokens_details\":{\"reasoning_tokens\":0}}",
                  request->input_tokens, request->input_tokens);
    response_close(output, request->return_meta, style);
}
