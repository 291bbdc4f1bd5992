/* Plays random plans back as a backend would, keeping one row and some slots, and compares with the rows that went in.
 */
#include "check.h"
#include "engine/prefix_tree.h"

enum { MAX_ROWS = 40, MAX_LENGTH = 14, MAX_SLOTS = 8, LEAD = 2 };

typedef struct {
    Token tokens[MAX_LENGTH];
    size_t length;
} Trail;

typedef struct {
    size_t count;
    PlanRow rows[MAX_ROWS];
    Trail trails[MAX_ROWS];
    uint32_t reads[MAX_ROWS][MAX_LENGTH];
    Prefix saves[MAX_ROWS][ROW_SAVES];
    Prefix origins[2]; /* each holds LEAD zeros */
} Case;

static bool start_alike(const Trail *left, const Trail *right, size_t length)
{
    return left->length >= length && right->length >= length &&
           memcmp(left->tokens, right->tokens, length * sizeof(Token)) == 0;
}

static bool is_saved(const Case *c, size_t row, size_t length)
{
    for (size_t i = 0; i <= row; i++)
        for (size_t j = 0; j < ROW_SAVES; j++)
            if (c->saves[i][j].length == length && start_alike(&c->trails[i], &c->trails[row], length))
                return true;
    return false;
}

/* Few distinct tokens, so that rows often share, repeat, or end inside one another. */
static void row_add(Case *c, bool has_open_tokens)
{
    static const Token zeros[LEAD];
    size_t index = c->count++;
    Trail *trail = &c->trails[index];
    PlanRow *row = &c->rows[index];
    size_t origin = random_below(6);
    size_t shared = origin < 4 ? LEAD : 0;
    trail->length = LEAD + 1 + random_below(MAX_LENGTH - LEAD);
    for (size_t i = shared; i < trail->length; i++) {
        TokenRole role = random_below(8) ? ROLE_PLAIN : ROLE_OPTION_END;
        trail->tokens[i] = token_with_role(random_below(4) ? 0 : (uint32_t)random_below(3), role);
        if (has_open_tokens && i + 1 < trail->length && random_below(i % 2 ? 8 : 1))
            trail->tokens[i] |= TOKEN_OPEN;
    }
    *row = (PlanRow){.tokens = {zeros, shared, trail->tokens + shared, trail->length, NULL}, .reads = c->reads[index]};
    if (origin < COUNT_OF(c->origins)) {
        row->prefix = &c->origins[origin];
        row->start = 1 + random_below(LEAD);
    }
    for (size_t j = 0; j < ROW_SAVES; j++) {
        size_t length = row->start + 1 + random_below(trail->length - row->start);
        if (random_below(3) == 0 && !(trail->tokens[length - 1] & TOKEN_OPEN) && !is_saved(c, index, length)) {
            c->saves[index][j].length = length;
            row->saves[j] = &c->saves[index][j];
        }
    }
}

static size_t distinct_prefixes(const Case *c, bool share)
{
    size_t count = 0;
    for (size_t i = 0; i < c->count; i++) {
        for (size_t length = c->rows[i].start + 1; length <= c->trails[i].length; length++) {
            size_t seen = length; /* the tokens that this one attends to */
            while (c->trails[i].tokens[seen - 1] & TOKEN_OPEN)
                seen++;
            bool is_new = true;
            for (size_t j = 0; share && j < i; j++)
                is_new &= c->rows[j].prefix != c->rows[i].prefix || c->rows[j].start != c->rows[i].start ||
                          !start_alike(&c->trails[i], &c->trails[j], seen);
            count += is_new;
        }
    }
    return count;
}

/* Fills `reads` with the row as it stood at each token that is read, and marks each save that is made. */
static void plan_play(Case *c, const Plan *plan, Trail *reads)
{
    Trail current = {0};
    Trail slots[MAX_SLOTS] = {0};
    size_t next = 0;
    size_t read_count = 0;
    for (const Run *run = plan->runs; run < plan->runs + plan->run_count; run++) {
        assert_true(run->first == next && run->count > 0);
        assert_true(run->resume_slot < (int)plan->slot_count && run->keep_slot < (int)plan->slot_count);
        if (run->is_root) {
            assert_int_equal(run->prefix != NULL, run->position > 0);
            current = (Trail){.length = run->position};
        } else if (run->resume_slot != NO_SLOT) {
            assert_true(start_alike(&current, &slots[run->resume_slot], run->position));
            current = slots[run->resume_slot];
        }
        assert_int_equal(current.length, run->position);
        for (; next < run->first + run->count; next++) {
            current.tokens[current.length++] = plan->tokens[next];
            if (token_role(plan->tokens[next]) != ROLE_PLAIN)
                reads[read_count++] = current;
        }
        assert_false(plan->tokens[next - 1] & TOKEN_OPEN);
        assert_true(current.length <= plan->longest_row);
        if (run->keep_slot != NO_SLOT)
            slots[run->keep_slot] = current;
        if (run->save) {
            size_t owner = (size_t)((char *)run->save - (char *)c->saves) / sizeof c->saves[0];
            assert_true(!run->save->state && run->save->length == current.length);
            assert_true(start_alike(&current, &c->trails[owner], current.length));
            run->save->state = (char *)c;
        }
    }
    assert_int_equal(next, plan->token_count);
    assert_int_equal(read_count, plan->read_count);
}

static void row_check(const PlanRow *row, const Trail *trail, const Trail *reads)
{
    size_t count = 0;
    for (size_t i = 0; i < trail->length; i++) {
        if (token_role(trail->tokens[i]) == ROLE_PLAIN)
            continue;
        const Trail *read = &reads[row->reads[count++]];
        assert_true(read->length == i + 1 && start_alike(read, trail, i + 1));
    }
    assert_int_equal(count, row->read_count);
    for (size_t j = 0; j < ROW_SAVES; j++)
        assert_true(!row->saves[j] || row->saves[j]->state);
}

TEST(random_rows)
{
    for (size_t trial = 0; trial < 2000; trial++) {
        Case c = {.origins = {{.length = LEAD}, {.length = LEAD}}};
        Trail reads[MAX_ROWS * MAX_LENGTH];
        Arena arena = {0};
        Plan plan;
        bool share = trial % 7 != 0;
        while (c.count <= trial % MAX_ROWS)
            row_add(&c, trial % 3 == 0);
        assert_succeeds(plan_build(&plan, c.rows, c.count, share ? SHARE_CLOSED : SHARE_NOTHING, &arena, &error));
        assert_int_equal(plan.token_count, distinct_prefixes(&c, share));
        assert_true((size_t)1 << plan.slot_count <= c.count);
        plan_play(&c, &plan, reads);
        for (size_t i = 0; i < c.count; i++)
            row_check(&c.rows[i], &c.trails[i], reads);
        arena_free(&arena);
    }
}

/* Row i parts from the rest after i tokens. Taken in sorted order, each parting would need a slot of its own. */
TEST(a_comb_needs_one_slot)
{
    enum { TEETH = 1000 };
    static const Token spine[TEETH];
    static PlanRow rows[TEETH];
    static uint32_t reads[TEETH];
    Token tooth = token_with_role(1, ROLE_ROW_END);
    for (size_t i = 0; i < TEETH; i++)
        rows[i] = (PlanRow){.tokens = {spine, i + 1, &tooth, i + 2, NULL}, .reads = &reads[i]};
    Arena arena = {0};
    Plan plan;
    assert_succeeds(plan_build(&plan, rows, TEETH, SHARE_CLOSED, &arena, &error));
    assert_int_equal(plan.token_count, 2 * TEETH);
    assert_in_range(plan.slot_count, 1, 1);
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_rows), cmocka_unit_test(a_comb_needs_one_slot)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
