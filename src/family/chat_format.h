/* The chat formats that the code prompt can be written in. A model's template is searched for markers, never run. */
#ifndef DECISOR_FAMILY_CHAT_FORMAT_H
#define DECISOR_FAMILY_CHAT_FORMAT_H

#include "base/buffer.h"

typedef struct {
    const char *markers[2];        /* a template of this format has them all */
    const char *before_system;     /* from the prompt's start to the system's text */
    const char *before_user;       /* from there to the user's text */
    const char *after_user;        /* ends the user's turn */
    const char *generation_prompt; /* starts the model's */
} ChatFormat;

/* ChatML with an empty think block, as Qwen3 and Decision 3.0 have it. */
extern const ChatFormat *const chatml_think_format;

/* NULL when the template is of no known format. */
const ChatFormat *chat_format_find(Text template);

#endif
