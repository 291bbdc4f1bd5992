/* The contract of decisor.h. To have work pending without relying on timing, a callback holds the model's thread. */
#include <sched.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tiny_models.h"

static Arena arena;
static decisor_model *model;
static decisor_request request;

static int start(void **state)
{
    (void)state;
    model = model_opened(ATTENTION_MODEL, (decisor_options){.max_queue = 4, .max_queue_tokens = 4000, .threads = 2});
    request = request_from(diary_request(&arena, 2, "", ""));
    return 0;
}

static int stop(void **state)
{
    (void)state;
    decisor_close(model);
    arena_free(&arena);
    return 0;
}

typedef struct {
    atomic_bool holds; /* the model's thread, while it is true */
    atomic_int calls;
    decisor_status status;
    char response[512];
} Outcome;

static void record(void *context, const char *response, const decisor_error *error)
{
    Outcome *outcome = context;
    outcome->status = error ? error->status : DECISOR_OK;
    strncpy(outcome->response, response ? response : "", sizeof outcome->response - 1);
    outcome->calls += (response != NULL) != (error != NULL) ? 1 : 100;
    while (outcome->holds)
        sched_yield();
}

static uint64_t submit(const decisor_request *asked, Outcome *outcome)
{
    uint64_t ticket = 0;
    assert_succeeds(decisor_submit(model, asked, record, outcome, &ticket, &error) == DECISOR_OK);
    return ticket;
}

static decisor_status status_awaited(const Outcome *outcome)
{
    while (outcome->calls == 0)
        sched_yield();
    assert_int_equal(outcome->calls, 1);
    return outcome->status;
}

static Outcome *thread_hold(void)
{
    Outcome *holder = arena_array(&arena, Outcome, 1);
    holder->holds = true;
    submit(&request, holder);
    assert_int_equal(status_awaited(holder), DECISOR_OK);
    return holder;
}

TEST(null_arguments)
{
    decisor_status (*const calls[])(decisor_model *, const decisor_request *, char **,
                                    decisor_error *) = {decisor_ask, decisor_tokens};
    decisor_request empty = {.size = sizeof empty};
    decisor_error error;
    char sentinel = 0;
    char *text = &sentinel;
    for (size_t i = 0; i < COUNT_OF(calls); i++, text = &sentinel) {
        assert_int_equal(calls[i](NULL, &request, &text, &error), DECISOR_ERROR_ARGUMENT);
        assert_true(!text && error.status == DECISOR_ERROR_ARGUMENT);
        assert_contains(error.message, "model");
        assert_int_equal(calls[i](model, NULL, &text, NULL), DECISOR_ERROR_ARGUMENT);
        assert_int_equal(calls[i](model, &empty, &text, NULL), DECISOR_ERROR_ARGUMENT);
        assert_int_equal(calls[i](model, &request, NULL, NULL), DECISOR_ERROR_ARGUMENT);
        assert_int_equal(calls[i](model, &request, &text, &error), DECISOR_OK);
        assert_int_equal(error.status, DECISOR_OK);
        decisor_free(text);
    }
    assert_int_equal(decisor_describe(NULL, &text, NULL), DECISOR_ERROR_ARGUMENT);
    assert_null(text);
    assert_int_equal(decisor_describe(model, NULL, NULL), DECISOR_ERROR_ARGUMENT);
    assert_int_equal(decisor_open(ATTENTION_MODEL, NULL, NULL, NULL), DECISOR_ERROR_ARGUMENT);
    assert_int_equal(decisor_resolve(ATTENTION_MODEL, NULL, NULL, NULL), DECISOR_ERROR_ARGUMENT);
    assert_int_equal(decisor_submit(NULL, &request, record, NULL, NULL, NULL), DECISOR_ERROR_ARGUMENT);
    assert_int_equal(decisor_submit(model, &request, NULL, NULL, NULL, NULL), DECISOR_ERROR_ARGUMENT);
    decisor_cancel(NULL, 1);
    decisor_close(NULL);
    decisor_free(NULL);

    setenv("DECISOR_MODEL", RECURRENT_MODEL, 1);
    assert_int_equal(decisor_resolve(NULL, NULL, &text, NULL), DECISOR_OK);
    assert_string_equal(text, RECURRENT_MODEL);
    decisor_free(text);
}

static decisor_status status_of_opening(const decisor_options *options)
{
    decisor_model *opened = model;
    decisor_status status = decisor_open(ATTENTION_MODEL, options, &opened, NULL);
    assert_int_equal(opened != NULL, status == DECISOR_OK);
    decisor_close(opened);
    return status;
}

TEST(options_of_other_releases_and_wrong_ones)
{
    struct {
        decisor_options known;
        uint64_t later;
    } newer = {.known = {.size = sizeof newer}};
    decisor_options older = {.size = offsetof(decisor_options, isa), .precision = "f32", .isa = "beyond its end"};
    assert_int_equal(status_of_opening(&older), DECISOR_OK);
    assert_int_equal(status_of_opening(&newer.known), DECISOR_OK);
    newer.later = 1;
    assert_int_equal(status_of_opening(&newer.known), DECISOR_ERROR_ARGUMENT);

    size_t size = sizeof(decisor_options);
    const decisor_options wrong[] = {{0},
                                     {.size = SIZE_MAX},
                                     {size, .precision = "q3"},
                                     {size, .isa = "mmx"},
                                     {size, .confidence = "high"},
                                     {size, .threads = UINT32_MAX},
                                     {size, .flags = 1U << 31}};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_int_equal(status_of_opening(&wrong[i]), DECISOR_ERROR_ARGUMENT);
}

TEST(a_request_is_read_to_its_stated_sizes)
{
    const char *wanted = response_to(model, request.json, &arena);
    char *unterminated = memcpy(malloc(request.json_bytes), request.json, request.json_bytes);
    struct {
        decisor_request known;
        uint64_t later;
    } newer = {{sizeof newer, .json = unterminated, .json_bytes = request.json_bytes}, 0};
    char *text = NULL;
    assert_int_equal(decisor_ask(model, &newer.known, &text, NULL), DECISOR_OK);
    assert_string_equal(text, wanted);
    decisor_free(text);
    newer.later = 1;
    assert_int_equal(decisor_ask(model, &newer.known, &text, NULL), DECISOR_ERROR_ARGUMENT);
    newer.known.size = sizeof(size_t);
    assert_int_equal(decisor_ask(model, &newer.known, &text, NULL), DECISOR_ERROR_ARGUMENT);

    Outcome outcome = {0};
    Outcome *holder = thread_hold();
    submit(&(decisor_request){sizeof request, .json = unterminated, .json_bytes = request.json_bytes}, &outcome);
    memset(unterminated, 0, request.json_bytes);
    free(unterminated);
    holder->holds = false;
    assert_int_equal(status_awaited(&outcome), DECISOR_OK);
    assert_string_equal(outcome.response, wanted);
}

TEST(without_weights_there_are_tokens_but_no_answers)
{
    decisor_model *light = model_opened(ATTENTION_MODEL, (decisor_options){.flags = DECISOR_NO_WEIGHTS});
    char *text = NULL;
    assert_int_equal(decisor_tokens(light, &request, &text, NULL), DECISOR_OK);
    decisor_free(text);
    assert_int_equal(decisor_describe(light, &text, NULL), DECISOR_OK);
    assert_true(json_is_string(json_get(parsed(&arena, text), "name"), "Tiny-Decision2-Qwen3"));
    decisor_free(text);
    assert_int_equal(decisor_ask(light, &request, &text, NULL), DECISOR_ERROR_ARGUMENT);
    assert_int_equal(decisor_submit(light, &request, record, NULL, NULL, NULL), DECISOR_ERROR_ARGUMENT);
    decisor_cancel(light, 1);
    decisor_close(light);
}

TEST(a_full_queue_refuses_and_a_cancel_drops_only_its_own)
{
    Outcome outcomes[5] = {0};
    uint64_t tickets[4];
    decisor_request other = request_from(diary_request(&arena, 5, "", ""));
    Outcome *holder = thread_hold();
    for (size_t i = 0; i < COUNT_OF(tickets); i++)
        tickets[i] = submit(&other, &outcomes[i]);
    decisor_status status = decisor_submit(model, &other, record, &outcomes[4], NULL, NULL);
    decisor_cancel(model, tickets[1]);
    holder->holds = false;
    for (size_t i = 0; i < COUNT_OF(tickets); i++)
        assert_int_equal(status_awaited(&outcomes[i]), i == 1 ? DECISOR_ERROR_CANCELLED : DECISOR_OK);
    assert_int_equal(status, DECISOR_ERROR_OVERLOADED);
    decisor_cancel(model, tickets[1]);
    decisor_cancel(model, 0);
    assert_string_equal(response_to(model, other.json, &arena), outcomes[3].response);
    assert_int_equal(outcomes[4].calls, 0);
}

TEST(the_queue_counts_tokens_too)
{
    Outcome outcome = {0};
    Buffer digits = {0};
    buffer_printf(&digits, "%05000d", 0); /* each digit is a token */
    decisor_request whole = request_from(diary_request(&arena, 0, digits.data, ""));
    decisor_request half = request_from(diary_request(&arena, 0, digits.data + 2500, ""));
    buffer_free(&digits);
    assert_int_equal(decisor_submit(model, &whole, record, NULL, NULL, NULL), DECISOR_ERROR_REQUEST);
    Outcome *holder = thread_hold();
    uint64_t ticket = submit(&half, &outcome);
    decisor_status status = decisor_submit(model, &half, record, &outcome, NULL, NULL);
    decisor_cancel(model, ticket);
    holder->holds = false;
    assert_int_equal(status_awaited(&outcome), DECISOR_ERROR_CANCELLED);
    assert_int_equal(status, DECISOR_ERROR_OVERLOADED);
}

TEST(a_deadline_that_has_passed)
{
    decisor_request late = request_from(diary_request(&arena, 2, "", "\"options\":{\"deadline_ms\":1e-9},"));
    decisor_error error;
    char *text = NULL;
    assert_int_equal(decisor_ask(model, &late, &text, &error), DECISOR_ERROR_DEADLINE);
    assert_contains(error.message, "deadline_ms");
    response_to(model, diary_request(&arena, 2, "", "\"options\":{\"deadline_ms\":1e300},"), &arena);
}

/* Submits the request again for as long as the model takes it, so that some work is pending when it is closed. */
static void resubmit(void *context, const char *response, const decisor_error *error)
{
    Outcome *outcome = context;
    (void)response;
    outcome->status = error ? error->status : decisor_submit(model, &request, resubmit, outcome, NULL, NULL);
    outcome->calls += outcome->status != DECISOR_OK;
}

TEST(closing_ends_what_is_pending)
{
    Outcome endless = {0};
    Outcome outcomes[3] = {0};
    assert_int_equal(decisor_submit(model, &request, resubmit, &endless, NULL, NULL), DECISOR_OK);
    for (size_t i = 0; i < COUNT_OF(outcomes); i++) {
        decisor_request slow = request_from(diary_request(&arena, 10 + 10 * i, "", ""));
        submit(&slow, &outcomes[i]);
    }
    decisor_close(model);
    model = NULL;
    assert_true(endless.calls == 1 && endless.status == DECISOR_ERROR_CANCELLED);
    for (size_t i = 0; i < COUNT_OF(outcomes); i++) {
        assert_int_equal(outcomes[i].calls, 1);
        assert_true(outcomes[i].status == DECISOR_OK || outcomes[i].status == DECISOR_ERROR_CANCELLED);
    }
}

enum { ASKERS = 4, QUESTIONS = 12 };

typedef struct {
    decisor_model *model;
    const char *requests[QUESTIONS], *wanted[QUESTIONS];
    atomic_size_t askers, right;
} Crowd;

static void ignore(void *context, const char *response, const decisor_error *error)
{
    (void)context;
    (void)response;
    (void)error;
}

/* Each answer is awaited beside another request that is cancelled at whatever point it has reached. */
static void *ask_all(void *context)
{
    Crowd *crowd = context;
    size_t offset = crowd->askers++ * 5;
    for (size_t n = offset; n < offset + QUESTIONS; n++) {
        decisor_request asked = request_from(crowd->requests[n % QUESTIONS]);
        decisor_request dropped = request_from(crowd->requests[(n + 7) % QUESTIONS]);
        uint64_t ticket = 0;
        char *text = NULL;
        decisor_submit(crowd->model, &dropped, ignore, NULL, &ticket, NULL);
        if (decisor_ask(crowd->model, &asked, &text, NULL) == DECISOR_OK)
            crowd->right += strcmp(text, crowd->wanted[n % QUESTIONS]) == 0;
        decisor_cancel(crowd->model, ticket);
        decisor_free(text);
    }
    return NULL;
}

TEST(threads_asking_at_once_get_the_answers_they_would_alone)
{
    for (size_t n = 0; n < 4; n++) {
        const char *folder = n % 2 ? RECURRENT_MODEL : ATTENTION_MODEL;
        decisor_model *alone = model_opened(folder, (decisor_options){.precision = "q8", .flags = DECISOR_NO_SHARE});
        decisor_options options = {
            .precision = "q8", .threads = 2, .flags = n / 2 ? DECISOR_NO_CACHE : 0, .cache_mb = 1};
        Crowd crowd = {.model = model_opened(folder, options)};
        for (size_t i = 0; i < QUESTIONS; i++) {
            crowd.requests[i] = diary_request(&arena, i * i / 3, i % 2 ? "Thanks." : "", "");
            crowd.wanted[i] = response_to(alone, crowd.requests[i], &arena);
        }
        pthread_t threads[ASKERS];
        for (size_t i = 0; i < ASKERS; i++)
            assert_succeeds(thread_start(&threads[i], ask_all, &crowd, &error));
        for (size_t i = 0; i < ASKERS; i++)
            pthread_join(threads[i], NULL);
        assert_int_equal(crowd.right, ASKERS * QUESTIONS);
        decisor_close(crowd.model);
        decisor_close(alone);
    }
}

TEST(a_child_process_is_refused)
{
    pid_t child = fork();
    if (child == 0) {
        alarm(300);
        char *response = NULL;
        decisor_error error;
        bool is_refused = decisor_ask(model, &request, &response, &error) == DECISOR_ERROR_ARGUMENT &&
                          strstr(error.message, "fork()");
        decisor_close(model);
        _exit(is_refused ? 0 : 1);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

#define WITH_MODEL(test) cmocka_unit_test_setup_teardown(test, start, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_MODEL(null_arguments),
        WITH_MODEL(options_of_other_releases_and_wrong_ones),
        WITH_MODEL(a_request_is_read_to_its_stated_sizes),
        WITH_MODEL(without_weights_there_are_tokens_but_no_answers),
        WITH_MODEL(a_full_queue_refuses_and_a_cancel_drops_only_its_own),
        WITH_MODEL(the_queue_counts_tokens_too),
        WITH_MODEL(a_deadline_that_has_passed),
        WITH_MODEL(a_child_process_is_refused),
        WITH_MODEL(closing_ends_what_is_pending),
        WITH_MODEL(threads_asking_at_once_get_the_answers_they_would_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
