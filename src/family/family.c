#include "family/family.h"

#include "base/decimal.h"
#include "protocol/answer.h"

bool family_open(Family *family, Package *package, Tokenizer tokenizer, Error *error)
{
    *family = (Family){.kind = package->layout->family, .package = package, .tokenizer = tokenizer};
    if (tokenizer_id_limit(&tokenizer) > package->backbone.vocabulary)
        return fail(error, DECISOR_ERROR_MODEL, "tokenizer.json has %s ids, but the model's vocab_size is only %s",
                    count_text(tokenizer_id_limit(&tokenizer)).text, count_text(package->backbone.vocabulary).text);
    return family->kind->open(family, error);
}

bool family_encode_buffer(const Family *family, Buffer *buffer, LiteralSpan users_text, TokenList *ids, Error *error)
{
    bool ok = buffer_check(buffer, error) && tokenizer_encode_prompt(&family->tokenizer, buffer_text(buffer),
                                                                     family_literal(family, users_text), ids, error);
    buffer_truncate(buffer, 0);
    return ok;
}

bool family_find_token(const Family *family, const char *text, uint32_t *id, Error *error)
{
    TokenList ids = {0};
    bool ok = tokenizer_encode(&family->tokenizer, text_of(text), &ids, error);
    *id = ok && ids.count == 1 ? ids.ids[0] : NO_TOKEN;
    token_list_free(&ids);
    return ok;
}

void family_answer(const Family *family, Request *request, const PromptRow *row, const float *const *hidden,
                   float *scratch)
{
    Question *question = row->question;
    family->kind->read_out(family, question, hidden, scratch);
    if (!answer_softmax(question->probabilities, question->option_count, row->temperature))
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
