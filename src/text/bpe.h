/* Byte-pair encoding of one piece. */
#ifndef DECISOR_TEXT_BPE_H
#define DECISOR_TEXT_BPE_H

#include "text/tables.h"

/* Working memory, kept from piece to piece. Starts zeroed. */
typedef struct {
    struct Symbol *symbols;
    uint64_t *queue;
    size_t queued;
    size_t capacity; /* in symbols */
} Merger;

/* Appends the tokens of `piece` that end at or before its byte `limit`. */
bool bpe_encode(Merger *merger, const TokenizerTables *tables, Text piece, size_t limit, TokenList *tokens,
                Error *error);
void merger_free(Merger *merger);

#endif
