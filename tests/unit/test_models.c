/* The tiny packages against what Transformers gives for them. */
#include "base/file.h"
#include "tiny_models.h"

static const Json *file_parsed(Arena *arena, const char *name, const char *ending)
{
    Path path;
    const Json *value = NULL;
    assert_succeeds(path_format(&path, &error, "%s%s", name, ending) &&
                    (value = json_parse_file(arena, path.text, &error)));
    return value;
}

static double number_of(const Json *value)
{
    double number = 0;
    assert_true(json_to_double(value, &number));
    return number;
}

static void response_check(const Json *response, const Json *expected, double tolerance)
{
    const Json *questions = json_get(expected, "questions");
    assert_int_equal(json_get(response, "answers")->count, questions->count);
    assert_near(number_of(json_get(json_get(response, "usage"), "input_tokens")),
                number_of(json_get(expected, "input_tokens")), 0);
    for (const JsonMember *question = questions->members; question < questions->members + questions->count;
         question++) {
        const Json *answer = json_get_text(json_get(response, "answers"), question->key);
        const Json *wanted = json_get(&question->value, "probabilities");
        if (json_get(answer, "noul")) {
            assert_near(number_of(json_get(answer, "noul")), number_of(json_get(wanted, "true")), tolerance);
            continue;
        }
        for (size_t i = 0; i < wanted->count; i++)
            assert_near(number_of(json_get_text(json_get(answer, "probabilities"), wanted->members[i].key)),
                        number_of(&wanted->members[i].value), tolerance);
    }
}

static void request_check(decisor_model *model, const JsonMember *request, const Json *expected, double tolerance,
                          Arena *arena)
{
    Buffer text = {0};
    json_write(&text, &request->value, JSON_COMPACT);
    response_check(parsed(arena, response_to(model, text_kept(arena, &text), arena)),
                   json_get_text(expected, request->key), tolerance);
}

static bool has_media(const Json *request)
{
    return json_get(request, "images") || json_get(request, "videos");
}

TEST(f32_equals_transformers)
{
    static const char *const folders[] = {ATTENTION_MODEL,       RECURRENT_MODEL,      "models/stock-llama",
                                          "models/stock-llama3", "models/stock-qwen2", "models/stock-qwen3",
                                          "models/stock-qwen35", NONCAUSAL_MODEL,      BIDIR_MODEL};
    skip_unless_cpu_runs(*state);
    for (size_t m = 0; m < COUNT_OF(folders); m++) {
        Arena arena = {0};
        const Json *requests = file_parsed(&arena, m < 7 ? "models/requests" : "models3/requests", ".json");
        const Json *expected = file_parsed(&arena, folders[m], ".expected.json");
        decisor_model *model =
            model_opened(folders[m], (decisor_options){.precision = "f32", .isa = *state, .flags = DECISOR_RAW_INPUT});
        assert_true(requests->count > 0 && requests->count == expected->count);
        for (size_t i = 0; i < requests->count; i++) {
            if (has_media(&requests->members[i].value) && !media_is_supported(false))
                continue;
            request_check(model, &requests->members[i], expected, 1e-4, &arena);
        }
        decisor_close(model);
        arena_free(&arena);
    }
}

/* Little enough work for an emulator. q8 may be three times as far off as plain int8 is: see cli/test_fidelity.py. */
TEST(answers_an_order_on_the_best_level)
{
    static const struct {
        const char *folder, *precision;
        double tolerance;
    } cases[] = {
        {ATTENTION_MODEL, "f32", 1e-4}, {RECURRENT_MODEL, "f32", 1e-4}, {"models/stock-qwen35", "q8", 3 * 0.0276}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Arena arena = {0};
        const Json *requests = file_parsed(&arena, "models/requests", ".json");
        JsonMember order = {text_of("damaged-order"), *json_get(requests, "damaged-order")};
        decisor_model *model =
            model_opened(cases[i].folder, (decisor_options){.precision = cases[i].precision, .threads = 2});
        request_check(model, &order, file_parsed(&arena, cases[i].folder, ".expected.json"), cases[i].tolerance,
                      &arena);
        decisor_close(model);
        arena_free(&arena);
    }
}

/* TEST_FILTER is a pattern for the names of the tests to run. */
int main(void)
{
    const struct CMUnitTest tests[] = {ISA_TESTS(f32_equals_transformers),
                                       cmocka_unit_test(answers_an_order_on_the_best_level)};
    cmocka_set_test_filter(getenv("TEST_FILTER"));
    return cmocka_run_group_tests(tests, NULL, NULL);
}
