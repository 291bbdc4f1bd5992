/* Error bodies that every client can read: TypeSafe's `detail`, vLLM Semantic Router's `error`, and the latter's flat
 * copies, all in one object. */
#ifndef DECISOR_PROTOCOL_REFUSAL_H
#define DECISOR_PROTOCOL_REFUSAL_H

#include "protocol/exchange.h"

/* Only `status`, `code` and `message` are required. */
typedef struct {
    unsigned status;
    const char *code;
    const char *message;
    const char *error_type; /* TypeSafe's word, where it is not the code */
    const char *reason;
    const char *question_error;
    const char *field;
    Text question, state; /* the id and the batch entry at fault */
    size_t limit;
    Text details; /* the items of a 422's list, as JSON */
} Refusal;

void refusal_write(Buffer *output, Dialect dialect, const Refusal *refusal);

/* The refusal for a status of the library's that is no fault of the request. */
Refusal refusal_of_error(Dialect dialect, const Error *error);

/* Writes the error body for a failure, from the exchange's faults or else from `error`, and returns its status. */
unsigned exchange_write_refusal(Buffer *output, const Exchange *exchange, const Error *error);

#endif
