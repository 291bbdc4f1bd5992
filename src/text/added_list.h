/* The added tokens of a model, with the ids and flags that Transformers ends up giving them. */
#ifndef DECISOR_TEXT_ADDED_LIST_H
#define DECISOR_TEXT_ADDED_LIST_H

#include "text/tables.h"
#include "text/text_map.h"

typedef struct {
    Text content;
    uint32_t id;
    AddedStage stage;
    const char *unsupported; /* a flag that is set and that we do not implement */
} AddedEntry;

typedef struct {
    AddedEntry *entries; /* sorted by stage, then by content */
    size_t count;
} AddedList;

/* The list lives in `arena` and points into the two documents. */
bool added_list_read(AddedList *list, Arena *arena, const Json *definition, const Json *config,
                     TokenizerClass tokenizer_class, const TextMap *vocabulary, Error *error);

#endif
