/* From logits to the numbers of an answer, in double and in the authors' order of operations. */
#ifndef DECISOR_PROTOCOL_ANSWER_H
#define DECISOR_PROTOCOL_ANSWER_H

#include "protocol/request.h"

typedef enum { CONFIDENCE_TYPESAFE, CONFIDENCE_ENTROPY } Confidence;

/* Turns logits into probabilities in place. False when a logit is not finite. */
bool answer_softmax(double *values, size_t count, double temperature);

/* The first of the most likely options. */
size_t answer_best(const double *probabilities, size_t count);

/* The probabilities that a written answer gives the question's options. False if it is an answer to something else. */
bool answer_read(const Question *question, const Json *answer, double *probabilities);

/* The expected level. */
double answer_score(const double *probabilities, size_t count);
double answer_confidence(Confidence formula, QuestionType type, const double *probabilities, size_t count);

#endif
