#include "base/decimal.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Rounding to a double depends on at most 768 significant digits, and on whether any later digit is not zero. */
enum { DIGITS_KEPT = 800, ROUND_TRIP_DIGITS = 17 };

static int64_t exponent_read(const char *at, const char *end)
{
    bool negative = at < end && *at == '-';
    int64_t exponent = 0;
    for (; at < end; at++)
        if (*at >= '0' && exponent < INT64_C(1) << 48)
            exponent = exponent * 10 + (*at - '0');
    return negative ? -exponent : exponent;
}

double decimal_read(Text literal)
{
    char digits[DIGITS_KEPT + 32];
    size_t count = 0;
    int64_t exponent = 0;
    bool in_fraction = false;
    bool dropped_digits = false;
    const char *end = literal.data + literal.length;
    const char *at = literal.data;
    for (; at < end && *at != 'e' && *at != 'E'; at++) {
        in_fraction |= *at == '.';
        if (*at < '0')
            continue;
        exponent -= in_fraction;
        if (count == DIGITS_KEPT) {
            dropped_digits |= *at != '0';
            exponent++;
        } else if (count > 0 || *at != '0') {
            digits[count++] = *at;
        }
    }
    if (at < end)
        exponent += exponent_read(at + 1, end);
    digits[count++] = dropped_digits ? '1' : '0';
    (void)snprintf(digits + count, sizeof digits - count, "e%" PRId64, exponent - 1);
    double magnitude = strtod(digits, NULL);
    return literal.data[0] == '-' ? -magnitude : magnitude;
}

/* Looks for `count` digits that read back as `magnitude`. */
static bool decimal_try(double magnitude, int count, Decimal *decimal)
{
    char text[48];
    (void)snprintf(text, sizeof text, "%.*e", count - 1, magnitude);
    uint64_t nearest = 0;
    const char *at = text;
    for (; *at && *at != 'e'; at++)
        if (*at >= '0' && *at <= '9')
            nearest = nearest * 10 + (uint64_t)(*at - '0');
    int last_exponent = (int)strtol(at + 1, NULL, 10) - (count - 1);

    /* Doubles are twice as far apart above a power of two, so the next decimal up may read back where the nearest
     * does not. */
    for (uint64_t digits = nearest; digits <= nearest + 1; digits++) {
        (void)snprintf(text, sizeof text, "%" PRIu64 "e%d", digits, last_exponent);
        if (strtod(text, NULL) != magnitude)
            continue;
        int length = snprintf(decimal->digits, sizeof decimal->digits, "%" PRIu64, digits);
        decimal->exponent = last_exponent + length - 1;
        while (length > 1 && decimal->digits[length - 1] == '0')
            decimal->digits[--length] = '\0';
        return true;
    }
    return false;
}

Decimal decimal_shortest(double number)
{
    Decimal decimal = {"0", 0};
    if (number == 0)
        return decimal;
    /* A normal double that has a form of 15 digits or fewer shows it, padded with zeros, when printed with 15. */
    int count = isnormal(number) ? 15 : 1;
    while (count <= ROUND_TRIP_DIGITS && !decimal_try(fabs(number), count, &decimal))
        count++;
    return decimal;
}

CountText count_text(uint64_t count)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    CountText result = {""};
    char *at = result.text;
    for (int i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            *at++ = ',';
        *at++ = digits[i];
    }
    return result;
}

CountText bytes_text(uint64_t bytes)
{
    static const char *const units[] = {"kB", "MB", "GB", "TB"};
    CountText result = {""};
    if (bytes < 1000) {
        (void)snprintf(result.text, sizeof result.text, "%u B", (unsigned)bytes);
        return result;
    }
    size_t unit = 0;
    uint64_t tenth = 100;
    for (; unit + 1 < COUNT_OF(units) && bytes / tenth >= 9999; unit++)
        tenth *= 1000;
    uint64_t tenths = bytes / tenth + (bytes % tenth >= tenth / 2);
    (void)snprintf(result.text, sizeof result.text, "%" PRIu64 ".%u %s", tenths / 10, (unsigned)(tenths % 10),
                   units[unit]);
    return result;
}
