#include "family/family.h"

#include "base/decimal.h"
#include "protocol/answer.h"

/* No token is longer. Text that must be over the row limit is refused unread, since tokenizing tens of megabytes takes
 * seconds, and many times their memory. */
enum { LONGEST_TOKEN_BYTES = 256 };

bool family_open(Family *family, Package *package, Tokenizer tokenizer, Error *error)
{
    *family = (Family){.kind = package->kind == PACKAGE_DECISION2 ? &decision2_family : &stock_family,
                       .package = package,
                       .tokenizer = tokenizer};
    if (tokenizer_id_limit(&tokenizer) > package->backbone.vocabulary)
        return fail(error, DECISOR_ERROR_MODEL, "tokenizer.json has %s ids, but the model's vocab_size is only %s",
                    count_text(tokenizer_id_limit(&tokenizer)).text, count_text(package->backbone.vocabulary).text);
    return family->kind->open(family, error);
}

bool family_encode_buffer(const Family *family, Buffer *buffer, TokenList *ids, Error *error)
{
    bool ok = buffer_check(buffer, error) && tokenizer_encode(&family->tokenizer, buffer_text(buffer), ids, error);
    buffer_truncate(buffer, 0);
    return ok;
}

static uint32_t *list_keep(Request *request, const TokenList *list, Error *error)
{
    uint32_t *copy = arena_array(&request->arena, uint32_t, list->count);
    if (!copy)
        (void)fail_memory(error);
    else if (list->count > 0)
        memcpy(copy, list->ids, list->count * sizeof *copy);
    return copy;
}

/* `counted_once` is how many of the shared tokens usage counts for the request, and not for each question. */
static bool shared_encode(const Family *family, Request *request, Prompts *prompts, size_t *counted_once, Error *error)
{
    Buffer text = {0};
    TokenList ids = {0};
    size_t state_end = 0;
    family->kind->write_shared(&text, request->state, &state_end);
    bool ok = buffer_check(&text, error) && tokenizer_encode(&family->tokenizer, buffer_text(&text), &ids, error);
    if (ok && family->kind->counts_state_once && ids.count <= family->package->row_limit)
        ok = tokenizer_count_before(&family->tokenizer, buffer_text(&text), state_end, counted_once, error);
    ok = ok && (prompts->shared_ids = list_keep(request, &ids, error));
    prompts->shared_count = ids.count;
    buffer_free(&text);
    token_list_free(&ids);
    return ok;
}

/* A value takes at least this many bytes in a prompt. */
static size_t content_bytes(const Json *value)
{
    size_t bytes = value && value->kind != JSON_FLOAT ? value->count : 0;
    for (size_t i = 0; json_is(value, JSON_ARRAY) && i < value->count; i++)
        bytes += content_bytes(&value->items[i]);
    for (size_t i = 0; json_is(value, JSON_OBJECT) && i < value->count; i++)
        bytes += value->members[i].key.length + content_bytes(&value->members[i].value);
    return bytes;
}

static size_t question_bytes(const Question *question)
{
    size_t bytes = content_bytes(question->instructions);
    for (size_t i = 0; i < question->option_count; i++)
        bytes += question->options[i].key.length + content_bytes(question->options[i].description);
    return bytes;
}

static void length_refuse(Request *request, Question *question, size_t count, const char *unit, size_t limit,
                          bool blames_state)
{
    question_refuse(
        request, question, (Fault){.code = "max_length_exceeded", .reason = "question_tokens", .limit = limit},
        "%s %s, over this model's maximum context length of %s tokens; shorten the %s", count_text(count).text, unit,
        count_text(limit).text, blames_state ? "state" : "question or its options");
}

static bool row_encode(const Family *family, Request *request, Question *question, size_t shared_count, size_t limit,
                       Row *row, Error *error)
{
    TokenList ids = {0};
    TokenList read_at = {0};
    bool ok = family->kind->encode(family, question, &ids, &read_at, error) &&
              token_list_append(&read_at, &(uint32_t){(uint32_t)ids.count - 1}, 1, error);
    size_t length = shared_count + ids.count;
    if (ok && length > limit) {
        length_refuse(request, question, length, "tokens", limit, shared_count > ids.count);
    } else if (ok) {
        for (size_t i = 0; i < read_at.count; i++)
            read_at.ids[i] += (uint32_t)shared_count;
        *row = (Row){list_keep(request, &ids, error), length, list_keep(request, &read_at, error), read_at.count};
        ok = row->own_ids && row->read_at;
    }
    token_list_free(&ids);
    token_list_free(&read_at);
    return ok;
}

bool family_encode(const Family *family, Request *request, TokenBudget *budget, Prompts *prompts, Error *error)
{
    *prompts = (Prompts){.rows = arena_array(&request->arena, Row, request->question_count)};
    if (!prompts->rows)
        return fail_memory(error);
    size_t counted_once = 0;
    size_t limit = budget->row_tokens;
    size_t state_bytes = content_bytes(request->state);
    if (state_bytes / LONGEST_TOKEN_BYTES <= limit && !shared_encode(family, request, prompts, &counted_once, error))
        return false;
    request->input_tokens = 0;
    for (size_t i = 0; i < request->question_count; i++) {
        Question *question = &request->questions[i];
        Row *row = &prompts->rows[i];
        if (question->fault.message)
            continue;
        size_t bytes = state_bytes + question_bytes(question);
        if (question->option_count == 1)
            question->probabilities[0] = 1;
        else if (bytes / LONGEST_TOKEN_BYTES > limit)
            length_refuse(request, question, bytes, "bytes of text", limit, state_bytes > bytes / 2);
        else if (!row_encode(family, request, question, prompts->shared_count, limit, row, error))
            return false;
        if (row->length == 0)
            continue;
        bool is_first = request->input_tokens == 0;
        request->input_tokens += row->length - (is_first ? 0 : counted_once);
        budget->spent_tokens += row->length - (is_first ? 0 : prompts->shared_count);
        if (budget->spent_tokens > budget->request_tokens)
            return request_refuse(request, (Fault){.reason = "request_tokens", .limit = budget->request_tokens}, error,
                                  "the request has too many tokens: more than %s; split it into several",
                                  count_text(budget->request_tokens).text);
    }
    return true;
}

void family_answer(const Family *family, Request *request, Question *question, const float *const *hidden,
                   float *scratch)
{
    double temperature = family->kind->read_out(family, question, hidden, scratch);
    if (!answer_softmax(question->probabilities, question->option_count, temperature))
        question_refuse(request, question, (Fault){.code = "invalid_model_output", .reason = "model_output"},
                        "the model's output is not a finite number; its weights may be damaged");
}

float dot_product(const float *left, const float *right, size_t width)
{
    enum { LANES = 16 };
    float sums[LANES] = {0};
    size_t i = 0;
    for (; i + LANES <= width; i += LANES)
        for (size_t lane = 0; lane < LANES; lane++)
            sums[lane] += left[i + lane] * right[i + lane];
    double total = 0;
    for (; i < width; i++)
        total += left[i] * right[i];
    for (size_t lane = 0; lane < LANES; lane++)
        total += sums[lane];
    return (float)total;
}
