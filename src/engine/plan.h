/* Turns rows of tokens into a plan: one prefix tree, in which every distinct prefix is computed once. */
#ifndef DECISOR_ENGINE_PLAN_H
#define DECISOR_ENGINE_PLAN_H

#include "backend/backend.h"

enum { ROW_SAVES = 2 };

/* The rows of one request point at the same `shared` tokens, none of which has a role. */
typedef struct {
    const Token *shared;
    size_t shared_count;
    const Token *own;
    size_t length;
} TokenRow;

static inline Token row_token(const TokenRow *row, size_t position)
{
    return position < row->shared_count ? row->shared[position] : row->own[position - row->shared_count];
}

typedef struct {
    TokenRow tokens;
    const Prefix *prefix; /* that holds the first `start` tokens, or NULL */
    size_t start;
    Prefix *saves[ROW_SAVES]; /* to be filled on the way, or NULL; no two of a plan may be for the same tokens */

    /* Filled in: for each of the row's tokens that has a role, its row of the pass's hidden states. */
    uint32_t *reads;
    size_t read_count;
} PlanRow;

/* Each row's `reads` must have room. The plan lives in `arena`, and does not point into the rows' tokens. */
bool plan_build(Plan *plan, PlanRow *rows, size_t row_count, bool share, Arena *arena, Error *error);

#endif
