/* Finding added tokens in text. */
#ifndef DECISOR_TEXT_ADDED_MATCH_H
#define DECISOR_TEXT_ADDED_MATCH_H

#include "text/tables.h"

typedef struct {
    size_t start, end; /* both the text's length when there is no match */
    uint32_t id;
} AddedMatch;

/* The leftmost added token at or after `from`, and the longest of those that begin there. */
AddedMatch added_match(const TokenizerTables *tables, AddedStage stage, Text text, size_t from);

#endif
