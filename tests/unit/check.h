/* cmocka, and what the tests of this folder share. */
#ifndef DECISOR_TESTS_CHECK_H
#define DECISOR_TESTS_CHECK_H

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/json.h"

#undef fail /* cmocka has a macro of that name too */
#include <cmocka.h>

#define TEST(name) static void name(__attribute__((unused)) void **state)

/* NaN is near nothing. */
#define assert_near(found, wanted, tolerance) near_check(found, wanted, tolerance, __FILE__, __LINE__)

static inline void near_check(double found, double wanted, double tolerance, const char *file, int line)
{
    if (!(fabs(found - wanted) <= tolerance))
        fail_msg("%s:%d: %.17g is not within %g of %.17g", file, line, found, tolerance, wanted);
}

/* `call` takes `&error`, and gives false or NULL on failure. */
#define assert_succeeds(call)                                         \
    do {                                                              \
        Error error = {0};                                            \
        if (!(call)) {                                                \
            fail_msg("%s", error.message);                            \
            abort(); /* never reached, as the analyzer cannot know */ \
        }                                                             \
    } while (0)

static inline void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" is not in: %s", part, text);
}

/* A linear congruential generator with a fixed seed: every run sees the same numbers. */
static inline size_t random_below(size_t limit)
{
    static uint64_t seed = 1;
    seed = seed * UINT64_C(6364136223846793005) + 1;
    return (size_t)(seed >> 33) % limit;
}

/* From -1 to 1. */
static inline float random_float(void)
{
    return (float)random_below(1 << 24) / (1 << 23) - 1;
}

static inline const Json *parsed(Arena *arena, const char *text)
{
    const Json *value = NULL;
    assert_succeeds(value = json_parse(arena, text_of(text), DECISOR_ERROR_ARGUMENT, &error));
    return value;
}

#endif
