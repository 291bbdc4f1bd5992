/* Finds any of a set of strings in a text: from left to right, and at one position the longest. The time is linear in
 * the text, whatever the strings are. */
#ifndef DECISOR_PROTOCOL_REFERENCES_H
#define DECISOR_PROTOCOL_REFERENCES_H

#include "base/json.h"

enum { MAX_REFERENCE_BYTES = 1024, REFERENCE_WINDOW = 4096 };

typedef struct {
    const JsonMember *members; /* their keys are the references */
    struct ReferenceNode *nodes;
} References;

/* The references are the keys of `object`, of 1 to MAX_REFERENCE_BYTES bytes each. */
bool references_index(References *references, const Json *object, Arena *arena, Error *error);

typedef struct {
    size_t index; /* of the member */
    size_t start, end;
} Occurrence;

typedef struct {
    const References *references;
    Text text;
    size_t at, window_start, window_end;
    uint32_t longest[REFERENCE_WINDOW]; /* for each position of the window: a member's index plus 1, or 0 */
} ReferenceSearch;

void reference_search_start(ReferenceSearch *search, const References *references, Text text);
bool reference_search_next(ReferenceSearch *search, Occurrence *occurrence);

#endif
