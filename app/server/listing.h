/* GET /v1/models: TypeSafe's `models` and vLLM Semantic Router's `data`, in one object. */
#ifndef DECISOR_SERVER_LISTING_H
#define DECISOR_SERVER_LISTING_H

#include "server/call.h"

void models_handle(Call *call);

#endif
