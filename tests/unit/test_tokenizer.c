/* Expected ids and counts are those of Transformers 5.17 for the same small definition. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "text/tables.h"

#undef fail /* cmocka has a macro of that name too */
#include <cmocka.h>

#define ACUTE "\xCC\x81"
#define DOT_BELOW "\xCC\xA3"
#define QWEN2(settings) "{\"tokenizer_class\": \"Qwen2Tokenizer\"" settings "}"
#define GPT2(settings) "{\"tokenizer_class\": \"GPT2TokenizerFast\"" settings "}"
#define LLAMA3 "{\"tokenizer_class\": \"PreTrainedTokenizerFast\"}"
#define MODEL(vocabulary, merges) "{\"model\": {\"vocab\": {" vocabulary "}, \"merges\": [" merges "]}}"

static const char definition[] =
    "{\"added_tokens\": [{\"id\": 27, \"content\": \"<x>\", \"normalized\": false},"
    "                    {\"id\": 28, \"content\": \"<x>>\", \"normalized\": false},"
    "                    {\"id\": 29, \"content\": \"b<\", \"normalized\": true}],"
    " \"pre_tokenizer\": {\"type\": \"Sequence\", \"pretokenizers\": ["
    "  {\"type\": \"Split\", \"behavior\": \"Isolated\", \"invert\": false, \"pattern\": {\"Regex\":"
    "   \"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\\\r\\\\n\\\\p{L}\\\\p{N}]?\\\\p{L}+|\\\\p{N}{1,3}|"
    " ?[^\\\\s\\\\p{L}\\\\p{N}]+[\\\\r\\\\n]*|\\\\s*[\\\\r\\\\n]+|\\\\s+(?!\\\\S)|\\\\s+\"}},"
    "  {\"type\": \"ByteLevel\", \"add_prefix_space\": false, \"use_regex\": false}]},"
    " \"model\": {\"type\": \"BPE\", \"ignore_merges\": true, \"vocab\": {"
    "  \"a\": 0, \"b\": 1, \"s\": 2, \"'\": 3, \"1\": 4, \"Ġ\": 5, \"Ċ\": 6, \"Ã\": 7, \"©\": 8, \"e\": 9, \"Ì\": 10,"
    "  \"ģ\": 11, \"S\": 12, \"!\": 13, \"aa\": 14, \"ab\": 15, \"aaaa\": 16, \"Ġa\": 17, \"'s\": 18, \"11\": 19,"
    "  \"Ã©\": 20, \"ĊĊ\": 21, \"ĠĠ\": 22, \"sa\": 23, \"'S\": 24, \"Sa\": 25, \"!Ċ\": 26},"
    " \"merges\": [\"a a\", \"a b\", [\"aa\", \"aa\"], [\"Ġ\", \"a\"], \"s a\", \"S a\", \"' s\", \"' S\", \"1 1\","
    "              \"Ã ©\", \"Ċ Ċ\", \"Ġ Ġ\"]}}";

typedef struct {
    Buffer tables;
    Tokenizer tokenizer;
} Fixture;

static bool compile(const char *definition_text, const char *config_text, Buffer *tables, Error *error)
{
    Arena arena = {0};
    const Json *parsed = json_parse(&arena, text_of(definition_text), DECISOR_ERROR_ARGUMENT, error);
    const Json *config = json_parse(&arena, text_of(config_text), DECISOR_ERROR_ARGUMENT, error);
    bool compiled = parsed && config && tokenizer_compile(parsed, config, tables, error);
    arena_free(&arena);
    return compiled;
}

static Fixture fixture_open(const char *config)
{
    Fixture fixture = {0};
    Error error;
    assert_true(compile(definition, config, &fixture.tables, &error));
    assert_true(tokenizer_open(&fixture.tokenizer, buffer_text(&fixture.tables), &error));
    return fixture;
}

static void assert_ids(const char *config, Text text, const char *expected)
{
    Fixture fixture = fixture_open(config);
    TokenList tokens = {0};
    Error error;
    assert_true(tokenizer_encode(&fixture.tokenizer, text, &tokens, &error));
    Buffer ids = {0};
    for (size_t i = 0; i < tokens.count; i++)
        buffer_printf(&ids, "%s%u", i ? " " : "", tokens.ids[i]);
    assert_string_equal(ids.data ? ids.data : "", expected);
    buffer_free(&ids);
    token_list_free(&tokens);
    buffer_free(&fixture.tables);
}

static void test_ids(void **state)
{
    (void)state;
    static const struct {
        const char *text, *qwen2, *gpt2;
    } cases[] = {
        {"", "", ""},
        {"aaaaaaab", "16 14 15", "16 14 15"},
        {"a'sa'Sa", "0 18 0 24 0", "0 18 0 3 25"},
        {"111", "4 4 4", "19 4"},
        {"a   a!\n\n\n", "0 22 17 13 21 6", "0 22 17 13 21 6"},
        {"e" ACUTE "é", "20 20", "9 10 11 20"},
        {"<x>><x><x", "28 27", "28 27"},
        {"b<x>b<", "1 27 29", "1 27 29"},
        {"<|endoftext|>", "30", "30"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_ids(QWEN2(""), text_of(cases[i].text), cases[i].qwen2);
        assert_ids(GPT2(""), text_of(cases[i].text), cases[i].gpt2);
    }
}

static void test_llama3(void **state)
{
    (void)state;
    assert_ids(LLAMA3, text_of("11111"), "19 4 19");
    assert_ids(LLAMA3, text_of("e" ACUTE "é"), "9 10 11 20");
    assert_ids(LLAMA3, text_of("a!\n"), "0 26"); /* no merge leads to it */
    assert_ids(QWEN2(""), text_of("a!\n"), "0 13 6");
}

static void test_unknown_bytes_are_skipped(void **state)
{
    (void)state;
    assert_ids(QWEN2(""), (Text){"a\0?ab", 5}, "0 15");
    assert_ids(GPT2(""), (Text){"a\0?ab", 5}, "0 15");
}

static void test_tokens_added_by_the_config(void **state)
{
    (void)state;
    assert_ids(QWEN2(", \"extra_special_tokens\": [\"<z>\"], \"image_token\": \"<y>\""), text_of("<x><y><z>"),
               "27 31 32");
    assert_ids(GPT2(", \"added_tokens_decoder\": {\"99\": {\"content\": \"<y>\"}}"), text_of("<x>a<y>"), "0 27");
}

/* `expected` has a digit for each offset, from 0 to one past the end. */
static void assert_counts(const char *config, const char *text, const char *expected)
{
    Fixture fixture = fixture_open(config);
    for (size_t offset = 0; expected[offset]; offset++) {
        size_t count = 0;
        Error error;
        assert_true(
            tokenizer_count_before(&fixture.tokenizer, text_of(text), (LiteralSpan){0}, offset, &count, &error));
        assert_int_equal(count, expected[offset] - '0');
    }
    buffer_free(&fixture.tables);
}

static void test_count_before(void **state)
{
    (void)state;
    /* A composed character ends where its base did. */
    assert_counts(QWEN2(""), "e" ACUTE " aa<x>é", "0111223334455");
    assert_counts(GPT2(""), "e" ACUTE " aa<x>é", "0113445556677");
}

static void test_encoding_appends(void **state)
{
    (void)state;
    Fixture fixture = fixture_open(QWEN2(""));
    TokenList tokens = {0};
    Error error;
    static const uint32_t expected[] = {7, 15, 15};
    assert_true(token_list_append(&tokens, expected, 1, &error));
    assert_true(tokenizer_encode(&fixture.tokenizer, text_of("ab"), &tokens, &error));
    assert_true(tokenizer_encode(&fixture.tokenizer, text_of("ab"), &tokens, &error));
    assert_int_equal(tokens.count, COUNT_OF(expected));
    assert_memory_equal(tokens.ids, expected, sizeof expected);
    assert_int_equal(tokenizer_id_limit(&fixture.tokenizer), 31);
    token_list_free(&tokens);
    buffer_free(&fixture.tables);
}

/* Quadratic work on any of these would take many minutes. */
static void test_megabyte_runs(void **state)
{
    (void)state;
    static const struct {
        const char *unit; /* four bytes */
        size_t tokens;
    } cases[] = {{"aaaa", 1}, {"    ", 2}, {"\n \n ", 4}, {"<x<x", 0}, {ACUTE DOT_BELOW, 3}};
    enum { REPEATS = 1 << 18 };
    Fixture fixture = fixture_open(QWEN2(""));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Buffer text = {0};
        for (size_t repeat = 0; repeat < REPEATS; repeat++)
            buffer_append_string(&text, cases[i].unit);
        TokenList tokens = {0};
        Error error;
        assert_true(tokenizer_encode(&fixture.tokenizer, buffer_text(&text), &tokens, &error));
        assert_int_equal(tokens.count, cases[i].tokens * REPEATS);
        token_list_free(&tokens);
        buffer_free(&text);
    }
    buffer_free(&fixture.tables);
}

static void assert_refused(const char *definition_text, const char *config, const char *named)
{
    Buffer tables = {0};
    Error error;
    assert_false(compile(definition_text, config, &tables, &error));
    assert_int_equal(error.status, DECISOR_ERROR_MODEL);
    if (!strstr(error.message, named))
        fail_msg("\"%s\" does not name %s", error.message, named);
    assert_int_equal(tables.length, 0);
    buffer_free(&tables);
}

static void test_refused_configs(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"[]", "tokenizer_class is missing"},
        {"{\"tokenizer_class\": \"LlamaTokenizer\"}", "LlamaTokenizer"},
        {GPT2(", \"add_prefix_space\": true"), "add_prefix_space"},
        {QWEN2(", \"split_special_tokens\": true"), "split_special_tokens"},
        {QWEN2(", \"fix_mistral_regex\": true"), "fix_mistral_regex"},
        {QWEN2(", \"eos_token\": 7"), "special tokens"},
        {QWEN2(", \"extra_special_tokens\": \"<y>\""), "special tokens"},
        {QWEN2(", \"added_tokens_decoder\": []"), "added_tokens_decoder"},
        {QWEN2(", \"added_tokens_decoder\": {\"-1\": {\"content\": \"y\"}}"), "needs an id"},
        {QWEN2(", \"added_tokens_decoder\": {\"1\": {}}"), "content"},
        {QWEN2(", \"added_tokens_decoder\": {\"1\": {\"content\": \"y\", \"lstrip\": true}}"), "lstrip"},
        {QWEN2(", \"added_tokens_decoder\": {\"1\": {\"content\": \"y\", \"rstrip\": true}}"), "rstrip"},
        {GPT2(", \"added_tokens_decoder\": {\"1\": {\"content\": \"y\", \"single_word\": true}}"), "single_word"},
        {QWEN2(", \"added_tokens_decoder\": {\"1\": {\"content\": \"e" ACUTE "\"}}"), "normalized"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(definition, cases[i][0], cases[i][1]);

    Buffer config = {0};
    buffer_printf(&config, GPT2(", \"eos_token\": \"%0*d\""), ADDED_TOKEN_MAX_BYTES + 1, 0);
    assert_refused(definition, config.data, "257 bytes");
    buffer_free(&config);
}

static void test_refused_definitions(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"null", "model.vocab"},
        {"{\"model\": {\"type\": \"Unigram\"}}", "Unigram"},
        {"{\"model\": {\"vocab\": {}}}", "model.merges"},
        {"{\"added_tokens\": [3], \"model\": {\"vocab\": {}, \"merges\": []}}", "added_tokens"},
        {MODEL("\"a\": 16777216", ""), "\"a\" needs an id"},
        {MODEL("\"a\": -1", ""), "\"a\" needs an id"},
        {MODEL("\"a\": 0", "\"a a\""), "\"aa\" is not in"},
        {MODEL("\"a\": 0", "[\"a\", \"b\"]"), "\"b\" is not in"},
        {MODEL("\"a\": 0", "\"a\""), "model.merges[0]"},
        {MODEL("\"a\": 0", "\"a a a\""), "model.merges[0]"},
        {MODEL("\"a\": 0", "[\"a\", 1]"), "model.merges[0]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(cases[i][0], QWEN2(""), cases[i][1]);
}

static void test_tables_of_the_wrong_size(void **state)
{
    (void)state;
    Fixture fixture = fixture_open(QWEN2(""));
    for (size_t length = 0; length <= fixture.tables.length + 1; length++) {
        Error error;
        bool opened = tokenizer_open(&fixture.tokenizer, (Text){fixture.tables.data, length}, &error);
        assert_int_equal(opened, length == fixture.tables.length);
    }
    buffer_free(&fixture.tables);
}

/* Damage may change the ids, but they stay inside the embedding table. */
static void assert_survives_damage(const char *config)
{
    Fixture fixture = fixture_open(config);
    Text text = text_of("aaaab's e" ACUTE "11  <x>>b<!\n\n<|endoftext|>a!\n");
    uint8_t *bytes = (uint8_t *)fixture.tables.data;
    for (size_t bit = 0; bit < 8 * fixture.tables.length; bit++) {
        bytes[bit / 8] ^= (uint8_t)(1U << bit % 8);
        TokenList tokens = {0};
        Error error;
        if (tokenizer_open(&fixture.tokenizer, buffer_text(&fixture.tables), &error))
            assert_true(tokenizer_encode(&fixture.tokenizer, text, &tokens, &error));
        for (size_t i = 0; i < tokens.count; i++)
            assert_true(tokens.ids[i] < tokenizer_id_limit(&fixture.tokenizer));
        token_list_free(&tokens);
        bytes[bit / 8] ^= (uint8_t)(1U << bit % 8);
    }
    buffer_free(&fixture.tables);
}

static void test_damaged_tables(void **state)
{
    (void)state;
    assert_survives_damage(QWEN2(""));
    assert_survives_damage(LLAMA3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_ids),
        cmocka_unit_test(test_llama3),
        cmocka_unit_test(test_unknown_bytes_are_skipped),
        cmocka_unit_test(test_tokens_added_by_the_config),
        cmocka_unit_test(test_count_before),
        cmocka_unit_test(test_encoding_appends),
        cmocka_unit_test(test_megabyte_runs),
        cmocka_unit_test(test_refused_configs),
        cmocka_unit_test(test_refused_definitions),
        cmocka_unit_test(test_tables_of_the_wrong_size),
        cmocka_unit_test(test_damaged_tables),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
