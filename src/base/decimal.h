/* Doubles to and from decimal text. The C library does the rounding, but never sees or shows a decimal point, whose
 * character depends on the locale of the program that embeds us. */
#ifndef DECISOR_BASE_DECIMAL_H
#define DECISOR_BASE_DECIMAL_H

#include "base/buffer.h"

/* The double nearest to a JSON number of any length; infinite when it is too large. */
double decimal_read(Text literal);

typedef struct {
    char digits[24]; /* no zero at either end, unless the number is zero */
    int exponent;    /* of the first digit */
} Decimal;

/* The fewest digits that read back as the magnitude of a finite `number`. */
Decimal decimal_shortest(double number);

/* A count with thousands separators, for messages: printf("%s", count_text(9001).text). */
typedef struct {
    char text[32];
} CountText;

CountText count_text(uint64_t count);

/* A size in decimal units, such as "1.5 GB". */
CountText bytes_text(uint64_t bytes);

#endif
