/* What `ask` and `tokens` put to a model: a request, and the files of --image and --video. */
#ifndef DECISOR_INPUT_REQUEST_INPUT_H
#define DECISOR_INPUT_REQUEST_INPUT_H

#include "cli/arguments.h"
#include "input/media_file.h"
#include "protocol/request.h"

/* Starts zeroed. */
typedef struct {
    Buffer body;
    Request request; /* the body as parsed, with the files attached */
    MediaFile *files;
    size_t file_count;
    decisor_request api_request;
} RequestInput;

bool request_input_read(RequestInput *input, const Arguments *arguments, Error *error);

/* The library knows a file only as "images[0]". If it refused one, this adds the user's name for it. Always false. */
bool request_input_fail(const RequestInput *input, Error *error);
void request_input_free(RequestInput *input);

#endif
