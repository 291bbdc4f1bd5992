/* One HTTP body and its reply, in any of the forms that clients send: a single request, a batch, or OpenAI's.
 * This file and refusal.h know statuses and bodies, and nothing of sockets. */
#ifndef DECISOR_PROTOCOL_EXCHANGE_H
#define DECISOR_PROTOCOL_EXCHANGE_H

#include "protocol/response.h"

enum { MAX_BATCH_ENTRIES = 10000 };

typedef enum {
    DIALECT_SYSTEM_ONE, /* every question is answered, or the request fails */
    DIALECT_BATCH,      /* the same, for /v1/systemone/batch */
    DIALECT_DECISIONS,  /* a question that fails gets an error answer */
    DIALECT_OPENAI      /* found from the body, on DIALECT_DECISIONS's route */
} Dialect;

/* Starts zeroed but for the dialect, and `outer.long_context` if a header asks for that. */
typedef struct {
    Dialect dialect;
    Request outer; /* holds the JSON, the options, and any fault of the body as a whole */
    const Json *body;
    const char *batch_field; /* "requests" or "states"; NULL for a single request */
    Request *requests;
    size_t request_count;
} Exchange;

/* Neither keeps a pointer into `text`. The second takes multipart too; `content_type` may be NULL. */
bool exchange_parse(Exchange *exchange, Text text, Error *error);
bool exchange_parse_typed(Exchange *exchange, const char *content_type, Text text, Error *error);
bool exchange_has_attachments(const Exchange *exchange);

/* Fails if the faults that questions have so far fail the whole exchange. */
bool exchange_check(const Exchange *exchange, Error *error);

/* The nearest deadline, or 0. */
double exchange_deadline_ms(const Exchange *exchange);
size_t exchange_memory_bytes(const Exchange *exchange);
void exchange_write_response(Buffer *output, const Exchange *exchange, ResponseStyle style);
void exchange_free(Exchange *exchange);

#endif
