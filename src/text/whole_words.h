/* BPE's `ignore_merges`: a piece that is in the vocabulary is that token, whatever the merges would make of it. They
 * make the same of nearly all, so the tables list only the rest, the whole words. */
#ifndef DECISOR_TEXT_WHOLE_WORDS_H
#define DECISOR_TEXT_WHOLE_WORDS_H

#include "text/tables.h"

typedef struct {
    Text bytes;
    uint32_t id;
} WholeWord;

typedef struct {
    WholeWord *words; /* sorted by their bytes */
    size_t count;
} WholeWordList;

/* `vocabulary` is a checked model.vocab. `tables` needs only its bytes and merges. The list lives in `arena`. */
bool whole_words_list(WholeWordList *list, Arena *arena, const Json *vocabulary, const TokenizerTables *tables,
                      Error *error);

/* The id of the whole word that `piece` is, or NO_TOKEN. */
uint32_t whole_word_find(const TokenizerTables *tables, Text piece);

#endif
