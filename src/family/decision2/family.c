/* Decision 2.0. A row lists the options, and a small head compares the hidden state at the end of each option with the
 * one at the end of the row. */
#include <math.h>
#include <stdio.h>

#include "family/decision2/layout.h"
#include "family/registry.h"

/* One side of the head: a layer norm, then two projections to [head_dim]. */
typedef struct {
    const float *norm_weight, *norm_bias;
    const float *bilinear, *mlp;
} HeadSide;

typedef struct {
    HeadSide option, row_end;
    const float *mlp_bias, *mlp_output;
} DecisionHead;

static bool decision2_open(Family *family, Error *error)
{
    family->own = arena_array(&family->package->arena, DecisionHead, 1);
    family->scratch_floats = family->package->backbone.hidden + 4 * decision2_settings(family->package)->head_dim;
    family->pinned_text = "Context";
    return family->own || fail_memory(error);
}

static bool decision2_load_weights(Family *family, Error *error)
{
    Package *package = family->package;
    DecisionHead *head = family->own;
    size_t hidden = package->backbone.hidden;
    size_t width = decision2_settings(package)->head_dim;
    const struct {
        const char *name;
        size_t shape[TENSOR_MAX_RANK];
        const float **values;
    } tensors[] = {{"candidate_norm.weight", {hidden}, &head->option.norm_weight},
                   {"candidate_norm.bias", {hidden}, &head->option.norm_bias},
                   {"key.weight", {width, hidden}, &head->option.bilinear},
                   {"candidate_mlp.weight", {width, hidden}, &head->option.mlp},
                   {"query_norm.weight", {hidden}, &head->row_end.norm_weight},
                   {"query_norm.bias", {hidden}, &head->row_end.norm_bias},
                   {"query.weight", {width, hidden}, &head->row_end.bilinear},
                   {"query_mlp.weight", {width, hidden}, &head->row_end.mlp},
                   {"candidate_mlp.bias", {width}, &head->mlp_bias},
                   {"scalar.weight", {1, width}, &head->mlp_output}};
    for (size_t i = 0; i < COUNT_OF(tensors); i++) {
        const Tensor *tensor = tensor_require(&package->head_tensors, tensors[i].name, tensors[i].shape, error);
        if (!tensor || !(*tensors[i].values = tensor_copy(tensor, &package->arena, error)))
            return false;
    }
    return package->head_tensors.count == COUNT_OF(tensors) ||
           fail(error, DECISOR_ERROR_MODEL, "%s: holds more than the ten tensors of the shared head",
                package->head_file);
}

static LiteralSpan content_write(Buffer *text, const Json *content, const char *after)
{
    size_t start = text->length;
    json_write_unquoted(text, content, JSON_CANONICAL);
    LiteralSpan users_text = {start, text->length};
    buffer_append_string(text, after);
    return users_text;
}

static LiteralSpan decision2_write_shared(const Family *family, Buffer *text, const Request *request, Text media)
{
    (void)family;
    (void)media;
    buffer_append_string(text, "Context:\n");
    return content_write(text, request->state, "\n\nTask");
}

/* The option that the prompt shows in this place. */
static size_t option_shown(const Question *question, size_t place)
{
    return question->true_first ? 1 - place : place;
}

static LiteralSpan option_write(Buffer *text, const Question *question, size_t index)
{
    const Option *option = &question->options[index];
    buffer_append_string(text, "\n<option>\n{\"description\":");
    size_t start = text->length;
    if (question->type == QUESTION_NOUL && !option->description)
        buffer_append_string(text, index ? "\"Yes\"" : "\"No\"");
    else
        json_write(text, option->description, JSON_CANONICAL);
    buffer_append_string(text, ",\"key\":");
    json_write_string(text, option->key);
    LiteralSpan users_text = {start, text->length};
    buffer_append_string(text, "}\n</option>");
    return users_text;
}

/* The question, each option and the ending are tokenized apart, as in training; joined, they give other ids. */
static bool decision2_encode(const Family *family, const Question *question, TokenList *ids, TokenList *read_at,
                             Error *error)
{
    Buffer text = {0};
    buffer_printf(&text, " type: %s\nQuestion:\n", question_type_name(question->type));
    LiteralSpan users_text = content_write(&text, question->instructions, "\nOptions:");
    bool ok = family_encode_buffer(family, &text, users_text, ids, error);
    for (size_t place = 0; ok && place < question->option_count; place++) {
        size_t before = ids->count;
        users_text = option_write(&text, question, option_shown(question, place));
        ok = family_encode_buffer(family, &text, users_text, ids, error) &&
             (ids->count > before || fail(error, DECISOR_ERROR_MODEL, "tokenizer.json cannot spell an option")) &&
             token_list_append(read_at, &(uint32_t){(uint32_t)ids->count - 1}, 1, error);
    }
    buffer_append_string(&text,
                         "\n\nSelect the single option best supported by the context and instructions.\nDecision:");
    ok = ok && family_encode_buffer(family, &text, (LiteralSpan){0}, ids, error);
    buffer_free(&text);
    return ok;
}

static void layer_norm(float *output, const float *input, const HeadSide *side, size_t width)
{
    double mean = 0;
    double variance = 0;
    for (size_t i = 0; i < width; i++)
        mean += input[i];
    mean /= (double)width;
    for (size_t i = 0; i < width; i++)
        variance += (input[i] - mean) * (input[i] - mean);
    double factor = 1 / sqrt(variance / (double)width + 1e-5);
    for (size_t i = 0; i < width; i++)
        output[i] = (float)((input[i] - mean) * factor) * side->norm_weight[i] + side->norm_bias[i];
}

/* `output` is the bilinear projection, then the MLP's. */
static void side_project(const Package *package, const HeadSide *side, const float *input, float *normed, float *output)
{
    size_t hidden = package->backbone.hidden;
    size_t width = decision2_settings(package)->head_dim;
    layer_norm(normed, input, side, hidden);
    for (size_t i = 0; i < width; i++) {
        output[i] = dot_product(side->bilinear + i * hidden, normed, hidden);
        output[width + i] = dot_product(side->mlp + i * hidden, normed, hidden);
    }
}

static double logit_of(const DecisionHead *head, const float *option, const float *row_end, size_t width)
{
    double logit = dot_product(option, row_end, width) / sqrt((double)width);
    for (size_t i = 0; i < width; i++) {
        double x = option[width + i] + head->mlp_bias[i] + row_end[width + i];
        logit += head->mlp_output[i] * x / 2 * (1 + erf(x / sqrt(2)));
    }
    return (float)logit;
}

static void decision2_read_out(const Family *family, Question *question, const float *const *hidden, float *scratch)
{
    const Package *package = family->package;
    const DecisionHead *head = family->own;
    size_t width = decision2_settings(package)->head_dim;
    float *option = scratch;
    float *row_end = option + 2 * width;
    float *normed = row_end + 2 * width;
    char levels[24];
    (void)snprintf(levels, sizeof levels, "%zu", question->option_count);
    const Json *offsets =
        question->type == QUESTION_SCORE ? json_get(decision2_settings(package)->score_offsets, levels) : NULL;

    side_project(package, &head->row_end, hidden[question->option_count], normed, row_end);
    for (size_t place = 0; place < question->option_count; place++) {
        double offset = 0;
        json_to_double(offsets ? &offsets->items[place] : NULL, &offset);
        side_project(package, &head->option, hidden[place], normed, option);
        question->probabilities[option_shown(question, place)] = logit_of(head, option, row_end, width) + offset;
    }
}

static const Json *decision2_temperature(const Family *family, const Question *question, size_t valid_questions)
{
    (void)valid_questions;
    return json_get(decision2_settings(family->package)->temperatures, question_type_name(question->type));
}

const FamilyKind decision2_family = {.name = "decision2",
                                     .is_calibrated = true,
                                     .open = decision2_open,
                                     .load_weights = decision2_load_weights,
                                     .write_shared = decision2_write_shared,
                                     .encode = decision2_encode,
                                     .read_out = decision2_read_out,
                                     .temperature = decision2_temperature};
