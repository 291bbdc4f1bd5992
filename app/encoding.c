#include "encoding.h"

#include "base/utf8.h"

static void code_point_append(Buffer *text, uint32_t code_point)
{
    char bytes[4];
    buffer_append(text, bytes, utf8_encode(code_point, bytes));
}

bool utf16_detect(Text start, Utf16 *utf16)
{
    const uint8_t *bytes = (const uint8_t *)(start.length >= 2 ? start.data : "  ");
    *utf16 = (Utf16){.is_big_endian = (bytes[0] == 0xFE && bytes[1] == 0xFF) || (bytes[0] == 0 && bytes[1] != 0)};
    return utf16->is_big_endian || (bytes[0] == 0xFF && bytes[1] == 0xFE) || (bytes[0] != 0 && bytes[1] == 0);
}

bool utf16_decode(Utf16 *utf16, Text raw, Buffer *text, Error *error)
{
    for (size_t at = 0; at < raw.length; at++) {
        uint32_t byte = (uint8_t)raw.data[at];
        if (utf16->bytes++ % 2 == 0) {
            utf16->first_byte = byte;
            continue;
        }
        uint32_t unit = utf16->is_big_endian ? utf16->first_byte << 8 | byte : byte << 8 | utf16->first_byte;
        uint32_t high = utf16->high;
        if ((unit >> 10 == 0xDC00 >> 10) != (high != 0) || unit == 0)
            return fail(error, DECISOR_ERROR_ARGUMENT, "not UTF-8 or UTF-16 text (at byte %zu); save it as UTF-8",
                        utf16->bytes - 2);
        if (unit >> 10 != 0xD800 >> 10)
            code_point_append(text, high ? 0x10000 + ((high - 0xD800) << 10) + (unit - 0xDC00) : unit);
        utf16->high = unit >> 10 == 0xD800 >> 10 ? unit : 0;
    }
    return true;
}

bool utf16_finish(const Utf16 *utf16, Error *error)
{
    return (utf16->bytes % 2 == 0 && utf16->high == 0) ||
           fail(error, DECISOR_ERROR_ARGUMENT, "the UTF-16 text is cut short");
}

/* Bytes 80 to 9F, where Windows-1252 differs from Unicode; 0 where it has no character. */
static const uint16_t windows_1252[32] = {0x20AC, 0,      0x201A, 0x0192, 0x201E, 0x2026, 0x2020, 0x2021,
                                          0x02C6, 0x2030, 0x0160, 0x2039, 0x0152, 0,      0x017D, 0,
                                          0,      0x2018, 0x2019, 0x201C, 0x201D, 0x2022, 0x2013, 0x2014,
                                          0x02DC, 0x2122, 0x0161, 0x203A, 0x0153, 0,      0x017E, 0x0178};

/* Western text has its accented letters one or two at a time. Longer runs mean another code page, and any well-formed
 * UTF-8 means a mixture; reading either would garble it. */
bool windows_1252_decode(Text raw, Buffer *text, Error *error)
{
    size_t run = 0;
    for (size_t at = 0; at < raw.length; at++) {
        uint32_t byte = (uint8_t)raw.data[at];
        uint32_t code_point = byte >= 0x80 && byte < 0xA0 ? windows_1252[byte - 0x80] : byte;
        uint32_t ignored = 0;
        run = byte >= 0x80 ? run + 1 : 0;
        if (code_point == 0 || run > 3 || utf8_decode(raw.data + at, raw.length - at, &ignored) > 1)
            return fail(error, DECISOR_ERROR_ARGUMENT, "not UTF-8 text (at byte %zu); save it as UTF-8",
                        utf8_valid_length(raw.data, raw.length));
        code_point_append(text, code_point);
    }
    return true;
}
