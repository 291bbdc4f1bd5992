/* How much each sample token counts when rounding errors are weighed. */
#ifndef DECISOR_QUANTIZER_TOKEN_WEIGHTS_H
#define DECISOR_QUANTIZER_TOKEN_WEIGHTS_H

#include "backend/packer.h"

/* One weight for each of the plan's tokens. A token counts once for every row that shares it, and the few that are read
 * count far more, since their errors go straight into the answer. */
void token_weights_make(const Plan *plan, float *weights);

/* The weights of one block. A few tokens, a row's first above all, carry inputs thousands of times the others', and
 * would be all that counts. The next norm divides their errors by as much, so they are weighed as if less large. */
void token_weights_temper(const Activations *activations, size_t inputs, const float *weights, float *tempered);

#endif
