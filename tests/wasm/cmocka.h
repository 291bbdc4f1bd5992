/* As much of cmocka's interface as the kernels' tests use, so that they run as WebAssembly. The first failure ends the
 * program. */
#ifndef DECISOR_TESTS_WASM_CMOCKA_H
#define DECISOR_TESTS_WASM_CMOCKA_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct CMUnitTest {
    const char *name;
    void (*test_func)(void **state);
    int (*setup_func)(void **state);
    int (*teardown_func)(void **state);
    void *initial_state;
};

#define cmocka_unit_test(test)        \
    {                                 \
#test, test, NULL, NULL, NULL \
    }
#define print_message printf
#define fail_msg(...) (printf(__VA_ARGS__), printf("\n"), exit(1))
#define skip() fail_msg("nothing may be skipped")
#define assert_true(condition) ((condition) ? (void)0 : fail_msg("%s:%d: %s", __FILE__, __LINE__, #condition))
#define assert_false(condition) assert_true(!(condition))
#define assert_int_equal(left, right) assert_true((long long)(left) == (long long)(right))
#define assert_string_equal(left, right) assert_true(strcmp(left, right) == 0)
#define assert_memory_equal(left, right, bytes) assert_true(memcmp(left, right, bytes) == 0)
#define cmocka_run_group_tests(tests, setup, teardown) tests_run(tests, sizeof(tests) / sizeof *(tests))

static inline int tests_run(const struct CMUnitTest *tests, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        void *state = tests[i].initial_state;
        tests[i].test_func(&state);
        printf("passed: %s\n", tests[i].name);
    }
    return 0;
}

#endif
