/* OpenAI's Decisions body. It is rewritten as a System One body, so that one reader checks both. */
#ifndef DECISOR_PROTOCOL_OPENAI_H
#define DECISOR_PROTOCOL_OPENAI_H

#include "protocol/response.h"

/* The body as a System One one, the images of its messages, and the reply to it. */
const Json *openai_translate(Request *outer, const Json *body, Error *error);
bool openai_attach_images(Request *request, const Json *body, Error *error);
void openai_write_response(Buffer *output, const Json *body, const Request *request, const ResponseStyle *style);

#endif
