/* Changed copies of JSON documents, and their text as people like to read it. Running out of memory sets the arena's
 * `failed`, so a run of changes is checked once. */
#ifndef DECISOR_QUANTIZER_JSON_EDIT_H
#define DECISOR_QUANTIZER_JSON_EDIT_H

#include "base/json.h"

Json json_of_string(Arena *arena, const char *string);
Json json_of_count(Arena *arena, uint64_t count);

/* The object with `key` set, in its old place or else last. Anything but an object counts as an empty one. */
Json json_with(Arena *arena, const Json *object, const char *key, Json value);

/* As Python's json.dumps(indent=2), with a final line break. */
void json_write_indented(Buffer *output, const Json *value);

#endif
