/* Prints the score and the entropy confidence of the probabilities that are its arguments, in hexadecimal. */
#include <stdio.h>
#include <stdlib.h>

#include "protocol/answer.h"

int main(int count, char **words)
{
    double probabilities[MAX_OPTIONS];
    size_t options = (size_t)count - 1;
    if (options < 1 || options > MAX_OPTIONS)
        return 2;
    for (size_t i = 0; i < options; i++)
        probabilities[i] = strtod(words[i + 1], NULL);
    printf("%a %a\n", answer_score(probabilities, options),
           answer_confidence(CONFIDENCE_ENTROPY, QUESTION_SCORE, probabilities, options));
    return 0;
}
