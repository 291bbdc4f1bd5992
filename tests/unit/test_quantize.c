/* The arithmetic under `decisor quantize`, against its definitions. */
#include "quantizer/gram.h"
#include "quantizer/narrow.h"

#include "check.h"

/* Not a whole number of chunks, and more than two blocks of the factoring. */
enum { INPUTS = 288, TOKENS = 300 };

static double factored_entry(const Gram *gram, size_t row, size_t column)
{
    double sum = 0;
    for (size_t place = 0; place <= row; place++) {
        const float *factors = gram_row(gram, place);
        sum += (double)gram->importances[gram->order[place]] * (place == row ? 1 : factors[row]) * factors[column];
    }
    return sum;
}

/* Damping only touches the diagonal, so every other entry of M'DM is the weighted sum of products. */
static void factors_check(const Gram *gram, float (*rows)[INPUTS], const float *weights)
{
    for (size_t row = 0; row < gram->width; row += 5) {
        for (size_t column = row + 1; column < gram->width; column += 3) {
            size_t i = gram->order[row];
            size_t j = gram->order[column];
            double wanted = 0;
            double squares[2] = {0, 0};
            for (size_t t = 0; i < INPUTS && j < INPUTS && t < TOKENS; t++) {
                wanted += (double)weights[t] * rows[t][i] * rows[t][j];
                squares[0] += (double)weights[t] * rows[t][i] * rows[t][i];
                squares[1] += (double)weights[t] * rows[t][j] * rows[t][j];
            }
            assert_near(factored_entry(gram, row, column), wanted, 1e-5 * sqrt(squares[0] * squares[1]));
            assert_true(squares[0] <= squares[1] * (1 + 1e-5));
        }
    }
}

TEST(factors_multiply_back_to_the_gram_matrix)
{
    static float rows[TOKENS][INPUTS];
    float weights[TOKENS];
    for (size_t t = 0; t < TOKENS; t++) {
        float common = random_float();
        weights[t] = 2 + random_float();
        for (size_t i = 0; i < INPUTS; i++)
            rows[t][i] = (common + random_float()) * (i % 37 == 0 ? 40.0F : 1.0F);
    }
    Error error;
    Kernels kernels;
    GramWork work = {.pool = pool_create(3, &error), .kernels = &kernels};
    assert_non_null(work.pool);
    for (size_t isa = 0; kernels_name(isa) && kernels_choose(&kernels, kernels_name(isa), &error); isa++) {
        Gram gram;
        Region memory;
        assert_true(region_allocate(&memory, 4 << 20, "test", &error));
        Layout layout = {memory.data, 0};
        gram_lay_out(&gram, INPUTS, &layout);
        gram_work_lay_out(&work, INPUTS, &layout);
        assert_true(layout.size <= memory.size);
        gram_begin(&gram, INPUTS);
        gram_add(&gram, &work, rows[0], INPUTS, weights, TOKENS - 7);
        gram_add(&gram, &work, rows[TOKENS - 7], INPUTS, weights + TOKENS - 7, 7);
        assert_true(gram_factor(&gram, &work));
        factors_check(&gram, rows, weights);
        region_free(&memory);
    }
    pool_free(work.pool);
}

static float value_of(ElementType type, unsigned number)
{
    uint16_t bits = (uint16_t)number;
    float value = 0;
    elements_widen(type, (const char *)&bits, 1, &value);
    return value;
}

TEST(narrowing_takes_the_nearest_and_ties_to_even)
{
    for (ElementType type = ELEMENT_BF16; type <= ELEMENT_F16; type++) {
        for (unsigned bits = 0; isfinite(value_of(type, bits + 1)); bits++) {
            float low = value_of(type, bits);
            float high = value_of(type, bits + 1);
            float middle = low + (high - low) / 2;
            assert_true(element_round(type, -low) == -low);
            assert_true(element_round(type, nextafterf(middle, 0)) == low);
            assert_true(element_round(type, nextafterf(middle, INFINITY)) == high);
            assert_true(element_round(type, middle) == (bits % 2 ? high : low));
        }
        assert_true(isnan(element_round(type, NAN)));
    }
    assert_true(isinf(element_round(ELEMENT_F16, 65520)) && isinf(element_round(ELEMENT_F16, 1e9F)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(factors_multiply_back_to_the_gram_matrix),
                                       cmocka_unit_test(narrowing_takes_the_nearest_and_ties_to_even)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
