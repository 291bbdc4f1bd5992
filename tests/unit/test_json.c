/* Expected texts are those of Python's json module. */
#include <locale.h>

#include "check.h"

static void assert_rewritten(const char *source, JsonStyle style, const char *wanted)
{
    Arena arena = {0};
    Buffer text = {0};
    json_write(&text, parsed(&arena, source), style);
    assert_string_equal(text.data, wanted);
    buffer_free(&text);
    arena_free(&arena);
}

/* The copy has no NUL after it, so that a sanitizer sees a read past its end. */
static void assert_refused(Text source, const char *cause)
{
    Arena arena = {0};
    Error error;
    char *copy = memcpy(malloc(size_max(source.length, 1)), source.data, source.length);
    if (json_parse(&arena, (Text){copy, source.length}, DECISOR_ERROR_REQUEST, &error))
        fail_msg("accepted: %.*s", (int)source.length, source.data);
    assert_int_equal(error.status, DECISOR_ERROR_REQUEST);
    assert_contains(error.message, cause);
    free(copy);
    arena_free(&arena);
}

TEST(numbers)
{
    static const char *const cases[][2] = {
        {"1.0", "1.0"},
        {"1e2", "100.0"},
        {"1.10", "1.1"},
        {"0.0001", "0.0001"},
        {"1E-5", "1e-05"},
        {"1e15", "1000000000000000.0"},
        {"1e16", "1e+16"},
        {"12345678901234567.0", "1.2345678901234568e+16"},
        {"-0.0", "-0.0"},
        {"1e-400", "0.0"},
        {"-0", "0"},
        {"0e99999999999999999999999", "0.0"},
        {"1e23", "1e+23"},
        {"5.684341886080801486968994140625e-14", "5.684341886080802e-14"}, /* 2^-44 */
        {"4.9406564584124654e-324", "5e-324"},
        {"2.4703282292062327e-324", "0.0"},
        {"2.2250738585072011e-308", "2.225073858507201e-308"},
        {"2.2250738585072014e-308", "2.2250738585072014e-308"},
        {"1.7976931348623157e308", "1.7976931348623157e+308"},
        {"0.30000000000000004", "0.30000000000000004"},
        {"9007199254740993.0", "9007199254740992.0"},
        {"9007199254740993", "9007199254740993"},
        {"-123456789012345678901234567890", "-123456789012345678901234567890"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_rewritten(cases[i][0], JSON_COMPACT, cases[i][1]);

    Buffer past_a_tie = {0};
    buffer_printf(&past_a_tie, "9007199254740993.%02000d", 1);
    assert_rewritten(past_a_tie.data, JSON_COMPACT, "9007199254740994.0");
    buffer_free(&past_a_tie);
}

TEST(numbers_under_a_decimal_comma)
{
    static const char *const names[] = {"de_DE.UTF-8", "fr_FR.UTF-8", "de_DE", "fr_FR"};
    size_t i = 0;
    while (i < COUNT_OF(names) && !setlocale(LC_NUMERIC, names[i]))
        i++;
    if (i == COUNT_OF(names)) {
        print_message("no locale with a decimal comma is installed\n");
        skip();
    }
    numbers(state);
    assert_non_null(setlocale(LC_NUMERIC, "C"));
}

TEST(every_power_of_two_and_random_doubles_read_back)
{
    for (int i = 0; i < 3 * 2098; i++) {
        double fraction = i < 2098 ? 0 : ldexp((double)random_below(1 << 26), -26) + ldexp(random_float() + 1, -27);
        double number = ldexp(1 + fraction, i % 2098 - 1074);
        Arena arena = {0};
        Buffer text = {0};
        json_write_double(&text, number);
        assert_near(strtod(text.data, NULL), number, 0);
        assert_near(parsed(&arena, text.data)->number, number, 0);
        buffer_free(&text);
        arena_free(&arena);
    }
}

TEST(strings_members_and_styles)
{
    assert_rewritten("\"\\\"\\\\\\/\\b\\f\\n\\r\\t\\u0000\\u001F\\u007f\\u2028\\u00E9\\ud83d\\ude00\"", JSON_COMPACT,
                     "\"\\\"\\\\/\\b\\f\\n\\r\\t\\u0000\\u001f\x7F\xE2\x80\xA8é😀\"");
    const char *nested = " {\"b\":1.50,\r\n\t\"a\":[1e2,{\"z\":true,\"y\":false},[],{}],\"B\":null} ";
    assert_rewritten(nested, JSON_COMPACT, "{\"b\":1.5,\"a\":[100.0,{\"z\":true,\"y\":false},[],{}],\"B\":null}");
    assert_rewritten(nested, JSON_CANONICAL, "{\"B\":null,\"a\":[100.0,{\"y\":false,\"z\":true},[],{}],\"b\":1.5}");
    assert_rewritten(nested, JSON_SPACED,
                     "{\"b\": 1.5, \"a\": [100.0, {\"z\": true, \"y\": false}, [], {}], \"B\": null}");
    /* In UTF-16 order the emoji would come before the full-width letter. */
    assert_rewritten("{\"😀\":1,\"Ａ\":2,\"a\\u0000b\":3,\"a\":4,\"\":5}", JSON_CANONICAL,
                     "{\"\":5,\"a\":4,\"a\\u0000b\":3,\"Ａ\":2,\"😀\":1}");
}

TEST(a_repeated_key_has_its_first_position_and_last_value)
{
    assert_rewritten("{\"b\":1,\"a\":2,\"\\u0062\":3,\"a\":4,\"b\":5}", JSON_COMPACT, "{\"b\":5,\"a\":4}");
    Buffer many = {0};
    for (int i = 0; i < 99; i++)
        buffer_printf(&many, "%c\"%d\":%d", i ? ',' : '{', 2 - i % 3, i);
    buffer_append_string(&many, "}");
    assert_rewritten(many.data, JSON_COMPACT, "{\"2\":96,\"1\":97,\"0\":98}");
    buffer_free(&many);
}

TEST(depth)
{
    char text[2 * 65 + 1] = "";
    memset(text, '[', 65);
    memset(text + 65, ']', 65);
    assert_refused(text_of(text), "more than 64 levels");
    text[2 * 65 - 1] = '\0';
    assert_rewritten(text + 1, JSON_COMPACT, text + 1);
}

TEST(malformed_text)
{
    static const char *const cases[][2] = {{"NaN", "no NaN or Infinity"},
                                           {"-Infinity", "no NaN or Infinity"},
                                           {"1e309", "too large"},
                                           {"01", "more text"},
                                           {"[1.]", "digit"},
                                           {"[1e]", "digit"},
                                           {"+1", "expected a value"},
                                           {"[1,]", "remove the comma"},
                                           {"[1] // one", "no comments"},
                                           {"```json", "Markdown fence"},
                                           {"[1 2]", "expected ','"},
                                           {"{\"a\":1,}", "remove the comma"},
                                           {"{'a':1}", "double quotes"},
                                           {"{\"a\" 1}", "':'"},
                                           {"\"\\x\"", "unknown escape"},
                                           {"\"\\u12g4\"", "hexadecimal"},
                                           {"\"a\nb\"", "control character"},
                                           {"\"\\ud800\\u12g4\"", "hexadecimal"},
                                           {"\"\xED\xA0\x80\"", "UTF-8"},
                                           {"\"\xC0\xAF\"", "UTF-8"},
                                           {"\"\xF4\x90\x80\x80\"", "UTF-8"},
                                           {"\"\xE2\x82\"", "UTF-8"},
                                           {"\xEF\xBB\xBF{}", "byte-order mark"},
                                           {"[\n\"é\", ?]", "line 2, column 6"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(text_of(cases[i][0]), cases[i][1]);
    const char *whole = "{\"a\":[-1.5e+3,true,null,\"\\ud83d\\ude00\\n😀\"]}";
    for (size_t length = 0; length < strlen(whole); length++)
        assert_refused((Text){whole, length}, "invalid JSON");
}

TEST(counts_must_fit)
{
    Arena arena = {0};
    uint64_t number = 0;
    assert_true(json_to_uint64(parsed(&arena, "18446744073709551615"), &number) && number == UINT64_MAX);
    assert_false(json_to_uint64(parsed(&arena, "18446744073709551616"), &number));
    assert_false(json_to_uint64(parsed(&arena, "-1"), &number));
    assert_false(json_to_uint64(parsed(&arena, "1.5"), &number));
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers),
        cmocka_unit_test(numbers_under_a_decimal_comma),
        cmocka_unit_test(every_power_of_two_and_random_doubles_read_back),
        cmocka_unit_test(strings_members_and_styles),
        cmocka_unit_test(a_repeated_key_has_its_first_position_and_last_value),
        cmocka_unit_test(depth),
        cmocka_unit_test(malformed_text),
        cmocka_unit_test(counts_must_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
