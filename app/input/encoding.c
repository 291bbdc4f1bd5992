#include "input/encoding.h"

#include <errno.h>
#include <inttypes.h>
#include <strings.h>

static const char *marked_encoding(Text start)
{
    static const struct {
        Text mark;
        const char *name;
    } marks[] = {{{"\xEF\xBB\xBF", 3}, "UTF-8"},
                 {{"\xFF\xFE\0\0", 4}, "UTF-32LE"},
                 {{"\0\0\xFE\xFF", 4}, "UTF-32BE"},
                 {{"\xFF\xFE", 2}, "UTF-16LE"},
                 {{"\xFE\xFF", 2}, "UTF-16BE"}};
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (start.length >= marks[i].mark.length && memcmp(start.data, marks[i].mark.data, marks[i].mark.length) == 0)
            return marks[i].name;
    return NULL;
}

static bool converter_open(TextDecoder *decoder, Error *error)
{
    const char *name = decoder->name;
    /* To iconv, "" is the locale's encoding, and "//IGNORE" drops text. */
    decoder->converts = *name && !strchr(name, '/') && (intptr_t)(decoder->converter = iconv_open("UTF-8", name)) != -1;
    if (!decoder->converts)
        return fail(error, DECISOR_ERROR_ARGUMENT,
                    "unknown encoding \"%s\"; --encoding takes those of `iconv -l`, such as windows-1252", name);
    Buffer line_break = {0};
    decoder_convert(decoder, text_of("\r\n"), true, &line_break);
    decoder->is_wide = !text_is(buffer_text(&line_break), "\r\n");
    bool ok = buffer_check(&line_break, error);
    buffer_free(&line_break);
    return ok;
}

bool decoder_open(TextDecoder *decoder, Text start, const char *encoding, Error *error)
{
    const char *marked = marked_encoding(start);
    *decoder = (TextDecoder){.name = marked ? marked : encoding ? encoding : "UTF-8", .is_marked = marked != NULL};
    if (strcasecmp(decoder->name, "UTF-8") != 0 && strcasecmp(decoder->name, "UTF8") != 0 &&
        !converter_open(decoder, error))
        return false;
    /* Unmarked UTF-16 would pass for UTF-8. */
    return decoder->is_wide || start.length < 2 || (start.data[0] && start.data[1]) ||
           fail(error, DECISOR_ERROR_ARGUMENT,
                "line 1: a NUL byte, so not %s text; name the file's encoding, as in --encoding utf-16le",
                decoder->name);
}

size_t decoder_convert(TextDecoder *decoder, Text bytes, bool is_last, Buffer *text)
{
    if (!decoder->converts) {
        buffer_append_text(text, bytes);
        return bytes.length;
    }
    char *next = NULL;
    memcpy(&next, &bytes.data, sizeof next); /* iconv only reads it, but does not say so */
    size_t left = bytes.length;
    for (bool is_flush = false; !is_flush && (left > 0 || is_last);) {
        char piece[4096];
        char *end = piece;
        size_t room = sizeof piece;
        is_flush = left == 0;
        int cause = iconv(decoder->converter, is_flush ? NULL : &next, &left, &end, &room) == (size_t)-1 ? errno : 0;
        buffer_append(text, piece, (size_t)(end - piece));
        if (cause == EINVAL && !is_last)
            break;
        if (cause != 0 && cause != E2BIG) {
            buffer_append_string(text, "\xFF");
            left = 0;
        }
    }
    return bytes.length - left;
}

bool decoder_refuse(const TextDecoder *decoder, uint64_t line, Error *error)
{
    if (decoder->is_marked)
        return fail(error, DECISOR_ERROR_ARGUMENT,
                    "line %" PRIu64
                    ": not %s text, as the byte-order mark says, which outranks --encoding; the file is "
                    "damaged or cut short, or joins several encodings",
                    line, decoder->name);
    return fail(error, DECISOR_ERROR_ARGUMENT,
                "line %" PRIu64 ": not %s text; name the file's encoding, as in --encoding windows-1252", line,
                decoder->name);
}

void decoder_close(TextDecoder *decoder)
{
    if (decoder->converts)
        iconv_close(decoder->converter);
    *decoder = (TextDecoder){0};
}
