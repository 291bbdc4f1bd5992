/* What `ask` and `tokens` put to a model: a request, and the files of --image and --video. */
#ifndef DECISOR_INPUT_REQUEST_INPUT_H
#define DECISOR_INPUT_REQUEST_INPUT_H

#include "input/media_file.h"
#include "input/request_flags.h"

/* Starts zeroed. */
typedef struct {
    Buffer body;
    Request request; /* the body as parsed, with the files attached */
    MediaFile *files;
    size_t file_count;
    decisor_request call;
} Inquiry;

bool inquiry_read(Inquiry *inquiry, const Arguments *arguments, Error *error);

/* The path or host that an attachment came from; its label, when it came in the body. */
const char *inquiry_source(const Inquiry *inquiry, const Attachment *attachment);

/* The library knows a file only as "images[0]". If it refused one, this adds the user's name for it. Always false. */
bool inquiry_fail(const Inquiry *inquiry, Error *error);
void inquiry_free(Inquiry *inquiry);

#endif
