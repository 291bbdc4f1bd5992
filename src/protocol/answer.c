#include "protocol/answer.h"

#include <math.h>

/* Neumaier's compensated sum, which is what Python's sum() does; a plain one differs in the last digits. */
typedef struct {
    double total;
    double lost;
} Sum;

static void sum_add(Sum *sum, double term)
{
    double total = sum->total + term;
    sum->lost += fabs(sum->total) >= fabs(term) ? (sum->total - total) + term : (term - total) + sum->total;
    sum->total = total;
}

static double sum_value(Sum sum)
{
    return sum.total + sum.lost;
}

size_t answer_best(const double *probabilities, size_t count)
{
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        if (probabilities[i] > probabilities[best])
            best = i;
    return best;
}

bool answer_softmax(double *values, size_t count, double temperature)
{
    for (size_t i = 0; i < count; i++) {
        values[i] /= temperature;
        if (!isfinite(values[i]))
            return false;
    }
    double largest = values[answer_best(values, count)];
    Sum sum = {0};
    for (size_t i = 0; i < count; i++) {
        values[i] = exp(values[i] - largest);
        sum_add(&sum, values[i]);
    }
    for (size_t i = 0; i < count; i++)
        values[i] /= sum_value(sum);
    return true;
}

static double mean_distance(const double *probabilities, size_t count, size_t level)
{
    Sum sum = {0};
    for (size_t i = 0; i < count; i++)
        sum_add(&sum, probabilities[i] * fabs((double)i - (double)level));
    return sum_value(sum);
}

double answer_score(const double *probabilities, size_t count)
{
    return fmin(mean_distance(probabilities, count, 0), (double)(count - 1));
}

static double entropy_of(const double *probabilities, size_t count)
{
    Sum sum = {0};
    for (size_t i = 0; i < count; i++)
        if (probabilities[i] > 0)
            sum_add(&sum, probabilities[i] * log(probabilities[i]));
    return -sum_value(sum);
}

double answer_confidence(Confidence formula, QuestionType type, const double *probabilities, size_t count)
{
    if (count == 1)
        return 1;
    double n = (double)count;
    size_t best = answer_best(probabilities, count);
    double confidence = 0;
    if (formula == CONFIDENCE_ENTROPY)
        confidence = 1 - entropy_of(probabilities, count) / log(n);
    else if (type == QUESTION_SCORE)
        confidence = 1 - mean_distance(probabilities, count, best) / (floor(n * n / 4) / n);
    else
        confidence = (probabilities[best] - 1 / n) / (1 - 1 / n);
    return fmin(fmax(confidence, 0), 1);
}

bool answer_read(const Question *question, const Json *answer, double *probabilities)
{
    if (question->type == QUESTION_NOUL) {
        bool is_given = json_to_double(json_get(answer, "noul"), &probabilities[1]);
        probabilities[0] = 1 - probabilities[1];
        return is_given;
    }
    const Json *listed = json_get(answer, "probabilities");
    for (size_t i = 0; i < question->option_count; i++)
        if (!json_to_double(json_get_text(listed, question->options[i].key), &probabilities[i]))
            return false;
    return listed && listed->count == question->option_count;
}
