/* Counted text, and a buffer that grows. Text carries its length because requests may hold NUL characters. */
#ifndef DECISOR_BASE_BUFFER_H
#define DECISOR_BASE_BUFFER_H

#include <string.h>

#include "base/error.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

typedef struct {
    const char *data;
    size_t length;
} Text;

static inline Text text_of(const char *string)
{
    return (Text){string, strlen(string)};
}

/* Orders by bytes, which for UTF-8 is by code point. */
int text_compare(Text left, Text right);
bool text_is(Text text, const char *string);
bool text_contains(Text text, const char *string);
Text text_without_byte_order_mark(Text text);

/* Starts zeroed. When memory runs out, `failed` is set and stays set, and later appends do nothing, so a writer checks
 * once, at the end. The bytes are followed by a NUL once anything has been appended. */
typedef struct {
    char *data;
    size_t length;
    size_t capacity;
    bool failed;
} Buffer;

/* Adds `length` bytes for the caller to fill. NULL when memory runs out. */
void *buffer_extend(Buffer *buffer, size_t length);
void buffer_append(Buffer *buffer, const void *bytes, size_t length);
void buffer_append_text(Buffer *buffer, Text text);
void buffer_append_string(Buffer *buffer, const char *string);
void buffer_printf(Buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
void buffer_truncate(Buffer *buffer, size_t length);
Text buffer_text(const Buffer *buffer);

/* Fails if any append did. */
bool buffer_check(const Buffer *buffer, Error *error);

/* Hands the bytes over as a string to be freed with free(), and leaves the buffer empty even on failure. */
bool buffer_take(Buffer *buffer, char **string, Error *error);
void buffer_free(Buffer *buffer);

#endif
