/* An open token needs the keys of later ones, so in an attention layer a block ends with a closed token. Where a
 * stretch of open tokens is longer than a block, one sweep over it stores its keys and values, and a second does the
 * rest. */
#include "backend/cpu/block.h"

enum { LONG_ROW_TOKENS = 4096 };

static bool layer_attends(const CpuPass *pass)
{
    return pass->cpu->layers[pass->at.layer].weights->mixer == MIXER_ATTENTION;
}

/* Blocks are of one size, since a short last one would read all of a layer's weights for little work. Attention over a
 * long row makes a step slow, and other passes wait for its end, so there they are smaller. */
static size_t even_block(const CpuPass *pass, size_t tokens)
{
    size_t most = layer_attends(pass) && pass->plan->longest_row > LONG_ROW_TOKENS ? BLOCK_TOKENS / 2 : BLOCK_TOKENS;
    return round_up(divide_up(tokens, divide_up(tokens, most)), 2 * (size_t)TILE_TOKENS);
}

static size_t block_end(CpuPass *pass)
{
    const Plan *plan = pass->plan;
    PassCursor *at = &pass->at;
    if (at->sweep == SWEEP_WHOLE) {
        size_t end = size_min(at->token + even_block(pass, plan->token_count - at->token), plan->token_count);
        if (!layer_attends(pass))
            return end;
        size_t earlier = end;
        while (earlier > at->token && plan->tokens[earlier - 1] & TOKEN_OPEN)
            earlier--;
        while (plan->tokens[end - 1] & TOKEN_OPEN)
            end++;
        if (end - at->token <= BLOCK_TOKENS)
            return end;
        if (earlier > at->token)
            return earlier;
        at->sweep = SWEEP_KEYS;
        at->stretch_first = at->token;
        at->stretch_end = end;
    }
    return size_min(at->token + even_block(pass, at->stretch_end - at->token), at->stretch_end);
}

static void pieces_take(CpuPass *pass, Block *block, size_t end)
{
    PassCursor *at = &pass->at;
    for (block->piece_count = 0; at->token < end;) {
        while (at->token >= pass->plan->runs[at->run].first + pass->plan->runs[at->run].count)
            at->run++;
        const Run *run = &pass->plan->runs[at->run];
        size_t done = at->token - run->first;
        size_t count = size_min(run->count - done, end - at->token);
        Piece piece = {run,       at->token - block->first,  count, run->position + done,
                       done == 0, done + count == run->count};
        block->pieces[block->piece_count++] = piece;
        at->token += count;

        size_t visible = at->sweep == SWEEP_WHOLE ? 0 : run->position + at->stretch_end - run->first;
        for (size_t t = count; t-- > 0;) {
            if (!(block->all.tokens[piece.row + t] & TOKEN_OPEN))
                visible = piece.position + t + 1;
            block->visible[piece.row + t] = (uint32_t)visible;
        }
    }
}

void block_take(CpuPass *pass, Block *block, bool is_pruned)
{
    PassCursor *at = &pass->at;
    size_t end = block_end(pass);
    Matrix residual = {row_at(pass->residual, at->token), pass->residual.stride};
    block->sweep = at->sweep;
    block->first = at->token;
    block->all = (TokenSpan){pass->plan->tokens + at->token, end - at->token, residual};
    block->kept = (TokenSpan){block->kept_tokens, 0, residual};
    for (size_t t = 0; at->sweep != SWEEP_KEYS && t < block->all.count; t++) {
        if (is_pruned && !token_is_read(block->all.tokens[t]))
            continue;
        block->kept_rows[block->kept.count] = (uint16_t)t;
        block->kept_tokens[block->kept.count++] = block->all.tokens[t];
    }
    pieces_take(pass, block, end);
    if (at->sweep == SWEEP_KEYS && end == at->stretch_end) {
        at->sweep = SWEEP_QUERIES;
        at->token = at->stretch_first;
    } else if (end == at->stretch_end) {
        at->sweep = SWEEP_WHOLE;
    }
}

void block_compact(const Block *block, Matrix rows)
{
    for (size_t i = 0; i < block->kept.count; i++)
        if (block->kept_rows[i] != i)
            memcpy(row_at(rows, i), row_at(rows, block->kept_rows[i]), rows.stride * sizeof(float));
}
