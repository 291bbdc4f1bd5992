/* JSON as Python's json module reads and writes it, because prompts contain its output: members keep their order, a
 * repeated key keeps its first position and last value, integers have any size, and strings may hold NUL. An unpaired
 * surrogate reads as U+FFFD. */
#ifndef DECISOR_BASE_JSON_H
#define DECISOR_BASE_JSON_H

#include "base/arena.h"

/* A value takes many times the memory of its text, so their number is bounded too. */
enum { JSON_MAX_DEPTH = 64, JSON_MAX_VALUES = 1 << 22 };

typedef enum {
    JSON_NULL,
    JSON_FALSE,
    JSON_TRUE,
    JSON_INTEGER, /* `text` is the literal */
    JSON_FLOAT,   /* `number` */
    JSON_STRING,  /* `text` is well-formed UTF-8, followed by a NUL */
    JSON_ARRAY,
    JSON_OBJECT
} JsonKind;

typedef struct Json Json;
typedef struct JsonMember JsonMember;

struct Json {
    JsonKind kind;
    size_t count; /* bytes of text, items or members */
    union {
        const char *text;
        double number;
        const Json *items;
        const JsonMember *members;
    };
};

struct JsonMember {
    Text key; /* followed by a NUL */
    Json value;
};

/* The document lives in `arena` and does not point into `source`. A syntax error has the status `fault`, and its
 * message gives the line and column but never quotes the source. */
const Json *json_parse(Arena *arena, Text source, decisor_status fault, Error *error);

/* Parses a model's file, which may start with a byte-order mark. Errors name the path. */
const Json *json_parse_file(Arena *arena, const char *path, Error *error);

/* Readers take NULL, and values of another kind, and then give NULL, false or empty text; so they can be chained. */
const Json *json_get(const Json *object, const char *key);
const Json *json_get_text(const Json *object, Text key);
const char *json_string(const Json *value); /* NULL too when the string holds a NUL */
Text json_text(const Json *value);
bool json_is(const Json *value, JsonKind kind);
bool json_is_string(const Json *value, const char *string);
bool json_is_missing(const Json *value); /* absent or null */
bool json_is_falsy(const Json *value);   /* as in Python: missing, false, zero, "", [] or {} */
bool json_to_double(const Json *value, double *number);
bool json_to_uint64(const Json *value, uint64_t *number);

/* "a string", "an object", ..., and "nothing" for NULL. */
const char *json_kind_name(const Json *value);

typedef enum {
    JSON_COMPACT,   /* no spaces, members in their order */
    JSON_CANONICAL, /* no spaces, members sorted by code point */
    JSON_SPACED     /* ", " and ": ", members in their order */
} JsonStyle;

void json_write(Buffer *output, const Json *value, JsonStyle style);
void json_write_string(Buffer *output, Text string);

/* The shortest text that reads back as `number`, which must be finite; in any locale, as Python's repr(). */
void json_write_double(Buffer *output, double number);

/* These add a member to the object that `output` has open, after a comma unless it is the first. */
void json_add_key_text(Buffer *output, Text key);
void json_add_key(Buffer *output, const char *key);
void json_add_string(Buffer *output, const char *key, const char *value); /* NULL is null */
void json_add_text(Buffer *output, const char *key, Text value);
void json_add_count(Buffer *output, const char *key, uint64_t value);
void json_add_double(Buffer *output, const char *key, double value);
void json_add_bool(Buffer *output, const char *key, bool value);

/* Starts an item of the array, or a member of the object, that `output` has open. */
void json_add_comma(Buffer *output);

/* A string as it is, and any other value as JSON: how prompts show a value. */
void json_write_unquoted(Buffer *output, const Json *value, JsonStyle style);

#endif
