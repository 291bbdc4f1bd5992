#include "engine/answer_cache.h"
#include "engine/prefix_cache.h"
#include "engine/scheduler.h"
#include "tiny_models.h"

enum { TOKEN_BYTES = 4096, LENGTH = 4, TWO_ENTRIES = 2 * LENGTH * TOKEN_BYTES + 1000 };

static const Token first[] = {1, 2, 3, 4, 5}, second[] = {1, 2, 7, 8}, third[] = {9, 9, 9, 9};

static size_t prefix_bytes(const Backend *backend, Precision precision, size_t length)
{
    (void)backend;
    (void)precision;
    return length * TOKEN_BYTES;
}

static const Backend attending = {.prefix_bytes = prefix_bytes};
static const Backend recurring = {.prefix_bytes = prefix_bytes, .is_recurrent = true};

static Prefix *prefix_add(PrefixCache *cache, const Token *tokens)
{
    Prefix *prefix = prefix_cache_reserve(cache, tokens, LENGTH);
    assert_non_null(prefix);
    assert_true(cache->used_bytes <= cache->budget_bytes);
    prefix_cache_release(cache, prefix, true);
    return prefix;
}

static bool prefix_is_known(const PrefixCache *cache, const Token *tokens)
{
    return prefix_cache_find(cache, tokens, LENGTH).usable == LENGTH;
}

TEST(a_recurrent_prefix_serves_only_from_its_end)
{
    for (int is_recurrent = 0; is_recurrent < 2; is_recurrent++) {
        PrefixCache cache = {is_recurrent ? &recurring : &attending, .budget_bytes = TWO_ENTRIES};
        Prefix *prefix = prefix_add(&cache, first);
        PrefixMatch longer = prefix_cache_find(&cache, first, 5);
        PrefixMatch parting = prefix_cache_find(&cache, second, 4);
        assert_true(longer.prefix == prefix && longer.usable == LENGTH);
        assert_int_equal(parting.matched, 2);
        assert_int_equal(parting.usable, is_recurrent ? 0 : 2);
        assert_null(prefix_cache_reserve(&cache, first, LENGTH));
        prefix_cache_clear(&cache);
        assert_true(cache.used_bytes == 0 && cache.count == 0);
    }
}

TEST(a_prefix_is_found_only_once_it_is_filled)
{
    PrefixCache cache = {&attending, .budget_bytes = TWO_ENTRIES};
    Prefix *prefix = prefix_cache_reserve(&cache, first, LENGTH);
    assert_false(prefix_is_known(&cache, first));
    assert_null(prefix_cache_reserve(&cache, first, LENGTH));
    prefix_cache_release(&cache, prefix, false);
    assert_true(cache.used_bytes == 0 && !cache.entries);
}

TEST(the_least_recently_used_prefix_goes_unless_it_is_held)
{
    PrefixCache cache = {&attending, .budget_bytes = TWO_ENTRIES};
    Prefix *held = prefix_add(&cache, first);
    prefix_add(&cache, second);
    prefix_cache_hold(&cache, held);
    prefix_cache_release(&cache, held, false);
    prefix_add(&cache, third);
    assert_true(prefix_is_known(&cache, first) && !prefix_is_known(&cache, second));

    prefix_cache_hold(&cache, held);
    prefix_add(&cache, second);
    prefix_add(&cache, third);
    assert_true(prefix_is_known(&cache, first) && !prefix_is_known(&cache, second));
    assert_null(prefix_cache_reserve(&cache, first, 5));
    assert_true(prefix_is_known(&cache, third)); /* evicting it would not have made the room */
    prefix_cache_clear(&cache);
    assert_int_equal(cache.count, 1);
    prefix_cache_release(&cache, held, false);
    prefix_cache_clear(&cache);
    assert_int_equal(cache.used_bytes, 0);
}

/* Whether the cache knew the question; if it did not, it is taught it. */
static bool answer_is_known(AnswerCache *cache, Token shared, Token own, Question question)
{
    double probabilities[3] = {0};
    question.probabilities = probabilities;
    JobRow row = {.tokens = {&shared, 1, &own, 2}, .question = &question};
    answer_cache_fill(cache, &(Job){.rows = &row, .row_count = 1});
    if (row.is_answered) {
        assert_near(probabilities[1], own, 0);
        return true;
    }
    probabilities[1] = own;
    answer_cache_add(cache, &row);
    assert_true(cache->used_bytes <= cache->budget_bytes);
    return false;
}

TEST(an_answer_depends_on_its_tokens_and_on_how_they_are_read)
{
    AnswerCache cache = {.budget_bytes = 1 << 16};
    for (int is_known = 0; is_known < 2; is_known++) {
        assert_int_equal(answer_is_known(&cache, 1, 2, (Question){.option_count = 2}), is_known);
        assert_int_equal(answer_is_known(&cache, 3, 2, (Question){.option_count = 2}), is_known);
        assert_int_equal(answer_is_known(&cache, 1, 3, (Question){.option_count = 2}), is_known);
        assert_int_equal(answer_is_known(&cache, 1, 2, (Question){.option_count = 3}), is_known);
        assert_int_equal(answer_is_known(&cache, 1, 2, (Question){.option_count = 2, .true_first = true}), is_known);
        assert_int_equal(answer_is_known(&cache, 1, 2, (Question){.option_count = 2, .type = QUESTION_SCORE}),
                         is_known);
    }
    answer_cache_free(&cache);
}

TEST(the_oldest_answers_make_room)
{
    Question question = {.option_count = 2};
    AnswerCache cache = {.budget_bytes = 2048};
    for (Token own = 0; own < 500; own++)
        assert_false(answer_is_known(&cache, 1, own, question));
    for (Token own = 490; own < 500; own++)
        assert_true(answer_is_known(&cache, 1, own, question));
    assert_false(answer_is_known(&cache, 1, 0, question));
    answer_cache_free(&cache);
    assert_false(answer_is_known(&cache, 1, 0, question) || answer_is_known(&cache, 1, 0, question));
}

static uint64_t tokens_computed(Model *model, const char *ending, Arena *arena)
{
    const char *request = diary_request(arena, 24, ending, "\"options\":{\"return_meta\":true},");
    const Json *meta = json_get(parsed(arena, response_to(model, request, arena)), "meta");
    uint64_t count = 0;
    assert_true(json_to_uint64(json_get(meta, "x_computed_tokens"), &count));
    return count;
}

/* States that grow, shrink, part and repeat, through a cache that is roomy and one that must evict. */
TEST(caching_spares_tokens_and_changes_no_answer)
{
    for (size_t n = 0; n < 4; n++) {
        const char *folder = n % 2 ? RECURRENT_MODEL : ATTENTION_MODEL;
        const char *precision = n / 2 ? "q8" : "f32";
        Model *plain = model_opened(folder, (decisor_options){.precision = precision, .flags = DECISOR_NO_CACHE});
        Model *roomy = model_opened(folder, (decisor_options){.precision = precision});
        Model *tight = model_opened(folder, (decisor_options){.precision = precision, .cache_mb = 1});
        Arena arena = {0};
        for (size_t i = 0; i < 30; i++) {
            const char *ending =
                (const char *[]){"", "Thanks.", "It is broken, and the box was open."}[random_below(3)];
            const char *request = diary_request(&arena, random_below(24), ending, "");
            const char *wanted = response_to(plain, request, &arena);
            assert_string_equal(response_to(roomy, request, &arena), wanted);
            assert_string_equal(response_to(tight, request, &arena), wanted);
            assert_true(scheduler_status(tight->scheduler).cache_bytes <= 1 << 20);
        }
        tokens_computed(roomy, "Hello.", &arena);
        assert_int_equal(tokens_computed(roomy, "Hello.", &arena), 0);
        assert_true(2 * tokens_computed(roomy, "Hello. Bye.", &arena) < tokens_computed(plain, "Hello. Bye.", &arena));
        assert_int_equal(scheduler_status(plain->scheduler).cache_bytes, 0);
        arena_free(&arena);
        decisor_close(plain);
        decisor_close(roomy);
        decisor_close(tight);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_recurrent_prefix_serves_only_from_its_end),
        cmocka_unit_test(a_prefix_is_found_only_once_it_is_filled),
        cmocka_unit_test(the_least_recently_used_prefix_goes_unless_it_is_held),
        cmocka_unit_test(an_answer_depends_on_its_tokens_and_on_how_they_are_read),
        cmocka_unit_test(the_oldest_answers_make_room),
        cmocka_unit_test(caching_spares_tokens_and_changes_no_answer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
