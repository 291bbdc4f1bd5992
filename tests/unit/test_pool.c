#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/pool.h"
#include "check.h"

enum { MAX_ITEMS = 300, MAX_THREADS = 5 };

typedef struct {
    size_t threads;
    int visits[MAX_ITEMS]; /* not atomic: pool_run() must order them */
    atomic_bool is_busy[MAX_THREADS];
    atomic_bool is_wrong;
} Tally;

static void visit(void *context, size_t item, size_t thread)
{
    Tally *tally = context;
    if (thread >= tally->threads || atomic_exchange(&tally->is_busy[thread], true)) {
        tally->is_wrong = true;
        return;
    }
    tally->visits[item]++;
    tally->is_busy[thread] = false;
}

TEST(each_item_runs_once_and_no_two_share_a_thread_number)
{
    for (size_t threads = 1; threads <= MAX_THREADS; threads++) {
        Pool *pool = NULL;
        assert_succeeds(pool = pool_create(threads, &error));
        assert_int_equal(pool_threads(pool), threads);
        for (size_t count = 0; count < MAX_ITEMS; count++) {
            Tally tally = {.threads = threads};
            if (count % 100 == 50)
                usleep(5000); /* lets the workers fall asleep */
            pool_run(pool, count, visit, &tally);
            assert_false(tally.is_wrong);
            for (size_t item = 0; item < MAX_ITEMS; item++)
                assert_int_equal(tally.visits[item], item < count);
        }
        pool_free(pool);
    }
    pool_free(NULL);
}

static void *mask_read(void *mask)
{
    pthread_sigmask(SIG_BLOCK, NULL, mask);
    return NULL;
}

TEST(threads_leave_signals_to_the_program)
{
    pthread_t thread;
    sigset_t inside;
    sigset_t before;
    sigset_t after;
    mask_read(&before);
    assert_succeeds(thread_start(&thread, mask_read, &inside, &error));
    pthread_join(thread, NULL);
    mask_read(&after);
    assert_true(sigismember(&inside, SIGINT) && sigismember(&inside, SIGTERM));
    assert_int_equal(sigismember(&after, SIGTERM), sigismember(&before, SIGTERM));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_item_runs_once_and_no_two_share_a_thread_number),
                                       cmocka_unit_test(threads_leave_signals_to_the_program)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
