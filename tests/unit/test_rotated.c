/* A projection with weights that need no rounding, so that all of its error comes from its inputs. */
#include "backend/cpu/matmul.h"
#include "engine/model.h"
#include "tiny_models.h"

enum { WIDTH = CHUNK, TOKENS = 203 };

/* With no centre, balance or basis. Role r has the bias r. */
static Projection projection_make(Arena *arena)
{
    Projection projection = {.inputs = WIDTH, .width = WIDTH, .panels = 1, .block = WIDTH, .format = {.bits = 8}};
    PackedWeights *packed = &projection.packed;
    packed->weights = arena_array(arena, int8_t, (size_t)WIDTH * PANEL);
    packed->scales = arena_array(arena, float, PANEL);
    packed->sums = arena_array(arena, int32_t, PANEL);
    packed->biases = arena_array(arena, float, (size_t)ROLE_COUNT *PANEL);
    packed->centres = arena_array(arena, float, (size_t)ROLE_COUNT *WIDTH);
    packed->balance = arena_array(arena, float, WIDTH);
    packed->basis = arena_array(arena, float, row_stride(WIDTH) * RANK);
    packed->basis_products = arena_array(arena, float, (size_t)RANK *PANEL);
    for (size_t j = 0; j < PANEL; j++) {
        packed->scales[j] = 1.0F / 1024;
        for (size_t role = 0; role < ROLE_COUNT; role++)
            packed->biases[role * PANEL + j] = (float)role;
        for (size_t i = 0; i < WIDTH; i++) {
            packed->balance[i] = 1;
            packed->sums[j] += packed->weights[weight_offset(j, i, WIDTH)] = (int8_t)((int)random_below(61) - 30);
        }
    }
    return projection;
}

static double largest_error(const Projection *projection, TokenRole role, const float *input, const float *found)
{
    double largest = 0;
    for (size_t j = 0; j < PANEL; j++) {
        double wanted = role;
        for (unsigned i = 0; i < WIDTH; i++)
            for (unsigned n = 0; n < WIDTH; n++)
                wanted += projection->packed.weights[weight_offset(j, i, WIDTH)] / 1024.0 * input[n] *
                          (__builtin_parity(i & n) ? -1 : 1);
        largest = fmax(largest, fabs(found[j] - wanted));
    }
    return largest;
}

/* With several threads, the tokens of this one panel are cut into slices. */
TEST(tokens_that_are_read_get_a_second_byte)
{
    skip_unless_cpu_runs(*state);
    for (uint32_t threads = 1; threads <= 3; threads += 2) {
        Model *model = model_opened(ATTENTION_MODEL, (decisor_options){.isa = *state, .threads = threads});
        Arena arena = {0};
        Projection projection = projection_make(&arena);
        Matrix inputs = {arena_array(&arena, float, (size_t)TOKENS *WIDTH), WIDTH};
        Matrix outputs = {arena_array(&arena, float, (size_t)TOKENS *PANEL), PANEL};
        Token tokens[TOKENS];
        for (size_t t = 0; t < TOKENS; t++)
            tokens[t] = token_with_role(0, t / 32 == 2 ? ROLE_PLAIN : (TokenRole)random_below(ROLE_COUNT));
        for (size_t i = 0; i < (size_t)TOKENS * WIDTH; i++)
            inputs.data[i] = random_float();

        CpuPass pass = {.cpu = (Cpu *)model->backend, .mode = {.is_integer = true}};
        project(&pass, &projection, (TokenSpan){.tokens = tokens, .count = TOKENS}, inputs, outputs);
        /* A step is about 0.1, so a result's error has a deviation of 0.004. A second byte leaves a 200th of that. */
        for (size_t t = 0; t < TOKENS; t++)
            assert_near(largest_error(&projection, token_role(tokens[t]), row_at(inputs, t), row_at(outputs, t)), 0,
                        token_is_read(tokens[t]) ? 0.0002 : 0.03);
        arena_free(&arena);
        decisor_close(model);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {ISA_TESTS(tokens_that_are_read_get_a_second_byte)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
