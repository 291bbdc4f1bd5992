#ifndef DECISOR_INPUT_REQUEST_FLAGS_H
#define DECISOR_INPUT_REQUEST_FLAGS_H

#include "cli/arguments.h"
#include "protocol/request.h"

/* Gives the body that --request names or that the other request options spell. It is checked here too, so that a
 * mistake shows before a model is downloaded or loaded. */
bool request_from_arguments(const Arguments *arguments, Buffer *body, Request *request, Error *error);

#endif
