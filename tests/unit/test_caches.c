#include "engine/batch.h"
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

static bool prefix_allocate(Backend *backend, Precision precision, Prefix *prefix)
{
    prefix->state = malloc(prefix_bytes(backend, precision, prefix->length));
    return prefix->state != NULL;
}

static void prefix_free(Backend *backend, Precision precision, Prefix *prefix)
{
    (void)backend;
    (void)precision;
    free(prefix->state);
}

#define PREFIX_FUNCTIONS .prefix_bytes = prefix_bytes, .prefix_allocate = prefix_allocate, .prefix_free = prefix_free
static Backend attending = {PREFIX_FUNCTIONS};
static Backend recurring = {PREFIX_FUNCTIONS, .is_recurrent = true};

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

/* Whether the memo knew the question; if it did not, it is taught it. */
static bool answer_is_known(ResultCache *result_cache, Token shared, Token own, Question question, double temperature)
{
    JobRow row = {.tokens = {&shared, 1, &own, 2, NULL}, .row = &(PromptRow){&question, .temperature = temperature}};
    job_make_keys(&(Job){.rows = &row, .row_count = 1});
    Token recalled = 0;
    if (result_cache_get(result_cache, &row.key, &recalled)) {
        assert_int_equal(recalled, own);
        return true;
    }
    result_cache_put(result_cache, &row.key, &own, sizeof own);
    assert_true(result_cache->used_bytes <= result_cache->budget_bytes);
    return false;
}

TEST(an_answer_depends_on_its_tokens_and_on_how_they_are_read)
{
    ResultCache result_cache = {.budget_bytes = 1 << 16};
    const Question two = {.option_count = 2};
    const Question others[] = {
        {.option_count = 3}, {.option_count = 2, .true_first = true}, {.option_count = 2, .type = QUESTION_SCORE}};
    for (int is_known = 0; is_known < 2; is_known++) {
        assert_int_equal(answer_is_known(&result_cache, 1, 2, two, 1), is_known);
        assert_int_equal(answer_is_known(&result_cache, 3, 2, two, 1), is_known);
        assert_int_equal(answer_is_known(&result_cache, 1, 3, two, 1), is_known);
        assert_int_equal(answer_is_known(&result_cache, 1, 2, two, 1.046), is_known);
        for (size_t i = 0; i < COUNT_OF(others); i++)
            assert_int_equal(answer_is_known(&result_cache, 1, 2, others[i], 1), is_known);
    }
    result_cache_free(&result_cache);
}

TEST(the_oldest_answers_make_room)
{
    static const char too_large[2048];
    Question question = {.option_count = 2};
    ResultCache result_cache = {.budget_bytes = sizeof too_large};
    for (Token own = 0; own < 500; own++)
        assert_false(answer_is_known(&result_cache, 1, own, question, 1));
    result_cache_put(&result_cache, &(Digest){"0"}, too_large, sizeof too_large);
    for (Token own = 490; own < 500; own++)
        assert_true(answer_is_known(&result_cache, 1, own, question, 1));
    assert_false(answer_is_known(&result_cache, 1, 0, question, 1));
    result_cache_free(&result_cache);
    assert_false(answer_is_known(&result_cache, 1, 0, question, 1) ||
                 answer_is_known(&result_cache, 1, 0, question, 1));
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

/* The same, where tokens attend to later ones, and where states differ only in their pictures. */
TEST(caching_changes_no_answer_under_any_mask)
{
    static const char *const folders[] = {NONCAUSAL_MODEL, BIDIR_MODEL, PREFIX_CAUSAL_MODEL, "models3/stock-vision"};
    static const char *const extras[] = {"", IMAGES(RED_IMAGE), IMAGES(BLUE_IMAGE), IMAGES(RED_IMAGE "," BLUE_IMAGE)};
    for (size_t n = 0; n < COUNT_OF(folders); n++) {
        Model *plain = model_opened(folders[n], (decisor_options){.precision = "q8", .flags = DECISOR_NO_SHARE});
        Model *roomy = model_opened(folders[n], (decisor_options){.precision = "q8"});
        Model *tight = model_opened(folders[n], (decisor_options){.precision = "q8", .cache_mb = 1});
        Arena arena = {0};
        for (size_t i = 0; i < 24; i++) {
            const char *extra = extras[media_is_supported(false) ? random_below(COUNT_OF(extras)) : 0];
            const char *request = diary_request(&arena, 7 * random_below(3), random_below(2) ? "" : "Thanks.", extra);
            const char *wanted = response_to(plain, request, &arena);
            assert_string_equal(response_to(roomy, request, &arena), wanted);
            assert_string_equal(response_to(tight, request, &arena), wanted);
            assert_true(scheduler_status(tight->scheduler).cache_bytes <= 1 << 20);
        }
        arena_free(&arena);
        decisor_close(plain);
        decisor_close(roomy);
        decisor_close(tight);
    }
}

typedef struct {
    size_t pictures, tokens, early_tokens;
} Work;

/* Answers a request in one round, and tells what its plan held. */
static Work work_for(const Model *model, Caches *caches, const char *json)
{
    Request request = {0};
    Job job = {0};
    Batch batch = batch_of(model, model->precision, caches);
    assert_succeeds(request_parse(&request, text_of(json), &error) && job_prepare(&job, model, &request, 1, &error));
    batch_answer_from_cache(&batch, &job);
    batch_add(&batch, &job);
    assert_succeeds(batch_begin(&batch, &error));
    while (!batch_step(&batch)) {
    }
    const Plan *plan = &batch.plan;
    Work work = {plan->picture_count, plan->token_count, plan->early ? plan->early->token_count : 0};
    batch_end(&batch);
    job_free(&job);
    request_free(&request);
    return work;
}

#define ASKING(extra, state, question) \
    "{" extra "\"state\":\"" state "\",\"questions\":{\"q\":{\"type\":\"noul\",\"instructions\":\"" question "\"}}}"

TEST(pictures_and_states_are_computed_once)
{
    if (!media_is_supported(false))
        skip();
    Model *model = model_opened(BIDIR_MODEL, (decisor_options){.precision = "f32"});
    Caches caches = {{model->backend, .budget_bytes = 1 << 24}, {.budget_bytes = 1 << 16}, {.budget_bytes = 1 << 20}};
    Work twice = work_for(model, &caches, ASKING(IMAGES(RED_IMAGE "," RED_IMAGE), "A lamp.", "Red?"));
    assert_int_equal(twice.pictures, 1);
    Work again = work_for(model, &caches, ASKING(IMAGES(RED_IMAGE "," RED_IMAGE), "A lamp.", "Big?"));
    assert_int_equal(again.pictures, 0);
    assert_true(again.tokens + 2 * (size_t)64 < twice.tokens);
    assert_int_equal(work_for(model, &caches, ASKING(IMAGES(BLUE_IMAGE "," RED_IMAGE), "A rug.", "Red?")).pictures, 1);
    prefix_cache_clear(&caches.prefixes);
    result_cache_free(&caches.answers);
    result_cache_free(&caches.pictures);
    decisor_close(model);
}

TEST(noncausal_rows_share_their_early_layers)
{
    Arena arena = {0};
    Model *model = model_opened(NONCAUSAL_MODEL, (decisor_options){.precision = "f32"});
    Work work = work_for(model, NULL, diary_request(&arena, 40, "", ""));
    assert_int_equal(model->backend->causal_layers, 2);
    assert_in_range(work.early_tokens, work.tokens / 2, work.tokens * 6 / 10);
    decisor_close(model);
    arena_free(&arena);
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
        cmocka_unit_test(caching_changes_no_answer_under_any_mask),
        cmocka_unit_test(pictures_and_states_are_computed_once),
        cmocka_unit_test(noncausal_rows_share_their_early_layers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
