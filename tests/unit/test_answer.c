/* Expected values are worked out from the formulas of the System One API, to six decimals. */
#include "check.h"
#include "protocol/answer.h"

TEST(confidences_and_scores)
{
    static const struct {
        size_t count;
        double p[5], choice, score_confidence, entropy, score;
    } cases[] = {{2, {0.6, 0.4}, 0.2, 0.2, 0.029049, 0.4},
                 {3, {0.7, 0.2, 0.1}, 0.55, 0.4, 0.270153, 0.4},
                 {3, {0, 0.95, 0.05}, 0.925, 0.925, 0.819304, 1.05},
                 {3, {0.5, 0, 0.5}, 0.25, 0, 0.369070, 1},
                 {5, {0.05, 0.1, 0.6, 0.2, 0.05}, 0.5, 0.583333, 0.280361, 2.1},
                 {1, {1}, 1, 1, 1, 0}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const double *p = cases[i].p;
        size_t n = cases[i].count;
        assert_near(answer_confidence(CONFIDENCE_TYPESAFE, QUESTION_CHOICE, p, n), cases[i].choice, 5e-7);
        assert_near(answer_confidence(CONFIDENCE_TYPESAFE, QUESTION_SCORE, p, n), cases[i].score_confidence, 5e-7);
        assert_near(answer_confidence(CONFIDENCE_ENTROPY, QUESTION_CHOICE, p, n), cases[i].entropy, 5e-7);
        assert_near(answer_confidence(CONFIDENCE_ENTROPY, QUESTION_SCORE, p, n), cases[i].entropy, 5e-7);
        assert_near(answer_score(p, n), cases[i].score, 5e-7);
    }
}

TEST(a_tie_goes_to_the_first)
{
    assert_int_equal(answer_best((double[]){0.2, 0.4, 0.4}, 3), 1);
}

TEST(softmax)
{
    double values[] = {5000, 5000 + 2 * log(3), -1e30};
    assert_true(answer_softmax(values, 3, 2));
    assert_near(values[0], 0.25, 1e-12);
    assert_near(values[1], 0.75, 1e-12);
    assert_near(values[2], 0, 0);
    assert_false(answer_softmax((double[]){0, NAN}, 2, 1));
    assert_false(answer_softmax((double[]){0, -INFINITY}, 2, 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(confidences_and_scores),
                                       cmocka_unit_test(a_tie_goes_to_the_first), cmocka_unit_test(softmax)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
