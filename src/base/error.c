#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/utf8.h"

/* Messages quote file names and parts of files, and may be cut short; they still have to be one line of UTF-8. */
static void message_clean(char *message)
{
    size_t length = strlen(message);
    for (size_t at = 0; at < length;) {
        uint32_t code_point = 0;
        size_t bytes = utf8_decode(message + at, length - at, &code_point);
        if (bytes == 0 || code_point < 0x20 || code_point == 0x7F) {
            message[at] = '?';
            bytes = 1;
        }
        at += bytes;
    }
}

static void message_format(Error *error, const char *format, va_list arguments, const char *detail)
{
    char message[sizeof error->message] = "";
    (void)vsnprintf(message, sizeof message, format, arguments);
    size_t length = strlen(message);
    if (detail && snprintf(message + length, sizeof message - length, ": %s", detail) < 0)
        message[length] = '\0';
    message_clean(message);
    memcpy(error->message, message, sizeof message);
}

void error_set(Error *error, decisor_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    message_format(error, format, arguments, NULL);
    va_end(arguments);
    error->status = status;
}

void error_add_prefix(Error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    Error inner = *error;
    message_format(error, format, arguments, inner.message);
    va_end(arguments);
}

void error_set_system(Error *error, const char *format, ...)
{
    int number = errno;
    char text[128] = "system error";
#if defined(__GLIBC__) && defined(_GNU_SOURCE)
    const char *detail = strerror_r(number, text, sizeof text);
#else
    (void)strerror_r(number, text, sizeof text);
    const char *detail = text;
#endif
    va_list arguments;
    va_start(arguments, format);
    message_format(error, format, arguments, detail);
    va_end(arguments);
    error->status = number == ENOMEM ? DECISOR_ERROR_MEMORY : DECISOR_ERROR_SYSTEM;
}
