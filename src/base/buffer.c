#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

int text_compare(Text left, Text right)
{
    size_t common = left.length < right.length ? left.length : right.length;
    int order = common ? memcmp(left.data, right.data, common) : 0;
    return order ? order : (left.length > right.length) - (left.length < right.length);
}

bool text_is(Text text, const char *string)
{
    return text_compare(text, text_of(string)) == 0;
}

bool text_contains(Text text, const char *string)
{
    return text.length > 0 && memmem(text.data, text.length, string, strlen(string)) != NULL;
}

Text text_without_byte_order_mark(Text text)
{
    bool marked = text.length >= 3 && memcmp(text.data, "\xEF\xBB\xBF", 3) == 0;
    return marked ? (Text){text.data + 3, text.length - 3} : text;
}

void *buffer_extend(Buffer *buffer, size_t length)
{
    if (length > SIZE_MAX / 4 - buffer->length)
        buffer->failed = true;
    if (buffer->failed)
        return NULL;
    size_t needed = buffer->length + length + 1;
    if (needed > buffer->capacity || !buffer->data) {
        size_t capacity = needed + buffer->length / 2 + 63;
        char *data = realloc(buffer->data, capacity);
        if (!data) {
            buffer->failed = true;
            return NULL;
        }
        buffer->data = data;
        buffer->capacity = capacity;
    }
    char *start = buffer->data + buffer->length;
    buffer->length += length;
    buffer->data[buffer->length] = '\0';
    return start;
}

void buffer_append(Buffer *buffer, const void *bytes, size_t length)
{
    void *start = buffer_extend(buffer, length);
    if (start && length)
        memcpy(start, bytes, length);
}

void buffer_append_text(Buffer *buffer, Text text)
{
    buffer_append(buffer, text.data, text.length);
}

void buffer_append_string(Buffer *buffer, const char *string)
{
    buffer_append(buffer, string, strlen(string));
}

void buffer_printf(Buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *start = buffer_extend(buffer, length < 0 ? SIZE_MAX : (size_t)length);
    if (!start)
        return;
    va_start(arguments, format);
    (void)vsnprintf(start, (size_t)length + 1, format, arguments);
    va_end(arguments);
}

void buffer_truncate(Buffer *buffer, size_t length)
{
    if (length < buffer->length) {
        buffer->length = length;
        buffer->data[length] = '\0';
    }
}

Text buffer_text(const Buffer *buffer)
{
    return (Text){buffer->data ? buffer->data : "", buffer->length};
}

bool buffer_check(const Buffer *buffer, Error *error)
{
    return !buffer->failed || fail_memory(error);
}

bool buffer_take(Buffer *buffer, char **string, Error *error)
{
    buffer_extend(buffer, 0);
    if (!buffer_check(buffer, error)) {
        buffer_free(buffer);
        return false;
    }
    *string = buffer->data;
    *buffer = (Buffer){0};
    return true;
}

void buffer_free(Buffer *buffer)
{
    free(buffer->data);
    *buffer = (Buffer){0};
}
