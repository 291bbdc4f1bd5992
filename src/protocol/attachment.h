/* Files that are written out in a request, as data URLs or bare base64. Nothing here opens a path or a URL. */
#ifndef DECISOR_PROTOCOL_ATTACHMENT_H
#define DECISOR_PROTOCOL_ATTACHMENT_H

#include "protocol/request.h"

/* NULL when memory runs out. */
const char *attachment_label(Request *request, const char *format, ...) PRINTF_LIKE(2, 3);

/* Sets the bytes of `attachment`, whose kind and label are set. They live in the request's arena. */
bool attachment_decode(Request *request, Attachment *attachment, const Json *value, Error *error);

/* Adds it after those of its kind. */
bool attachment_add(Request *request, Attachment attachment, Error *error);

/* Decodes `value` and adds it. `label` may be a failed attachment_label(). */
bool attachment_read(Request *request, bool is_video, const char *label, const Json *value, Error *error);

/* Reads the body's `images`, `files` and `videos`. */
bool attachments_read(Request *request, const Json *body, Error *error);

#endif
