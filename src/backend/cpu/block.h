/* Cuts a plan into the blocks that a layer takes at a time. */
#ifndef DECISOR_BACKEND_CPU_BLOCK_H
#define DECISOR_BACKEND_CPU_BLOCK_H

#include "backend/cpu/pass.h"

/* The part of a run that falls in a block. */
typedef struct {
    const Run *run;
    size_t row; /* in the block */
    size_t count;
    size_t position;
    bool starts_run, ends_run;
} Piece;

typedef struct {
    Sweep sweep;
    size_t first; /* in the plan */
    TokenSpan all;
    uint32_t visible[BLOCK_TOKENS]; /* how many positions each token attends to */
    Piece pieces[BLOCK_TOKENS];
    size_t piece_count;

    /* The tokens whose output of this layer matters: all of them, but in the last layer only those that are read. */
    TokenSpan kept;
    uint16_t kept_rows[BLOCK_TOKENS];
    Token kept_tokens[BLOCK_TOKENS];
} Block;

/* Takes the next block of the current layer, and moves the cursor past it. */
void block_take(CpuPass *pass, Block *block, bool is_pruned);

/* Moves the kept tokens' rows to the front. */
void block_compact(const Block *block, Matrix rows);

#endif
