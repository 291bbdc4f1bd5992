#include "base/base64.h"

enum { NOT_A_DIGIT = 0x80 };

bool base64_decode(Text text, char *bytes, size_t *length)
{
    static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    if (text.length % 4 != 0)
        return false;
    uint8_t values[256];
    memset(values, NOT_A_DIGIT, sizeof values);
    for (uint8_t value = 0; value < 64; value++)
        values[(uint8_t)alphabet[value]] = value;
    size_t padding = 0;
    while (padding < 2 && padding < text.length && text.data[text.length - 1 - padding] == '=')
        padding++;
    unsigned seen = 0;
    for (size_t at = 0; at < text.length; at += 4) {
        uint32_t group = 0;
        for (size_t i = at; i < at + 4; i++) {
            unsigned value = i < text.length - padding ? values[(uint8_t)text.data[i]] : 0;
            seen |= value;
            group = group << 6 | value;
        }
        for (size_t i = 0; i < 3; i++)
            bytes[at / 4 * 3 + i] = (char)(group >> (16 - 8 * i));
    }
    *length = text.length / 4 * 3 - padding;
    return !(seen & NOT_A_DIGIT);
}
