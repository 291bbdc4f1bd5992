/* A recursive-descent parser for RFC 8259. The members of unfinished arrays and objects wait on one stack, and move to
 * the arena when their container closes. */
#include <math.h>
#include <stdlib.h>

#include "base/decimal.h"
#include "base/file.h"
#include "base/json.h"
#include "base/utf8.h"

typedef struct {
    const char *at;
    const char *end;
    Arena *arena;
    Buffer stack;
    size_t values;
    const char *problem; /* NULL after a failure means that memory ran out */
} Parser;

static bool parse_value(Parser *parser, int depth, Json *value);

static bool refuse(Parser *parser, const char *problem)
{
    parser->problem = parser->at < parser->end ? problem : "the text ends too early";
    return false;
}

/* For a character that cannot come next. The slips of people who write JSON by hand get their own words. */
static bool refuse_unexpected(Parser *parser, const char *problem)
{
    int next = parser->at < parser->end ? *parser->at : 0;
    if (next == '/' || next == '#')
        return refuse(parser, "JSON has no comments");
    if (parser->end - parser->at >= 3 && (memcmp(parser->at, "NaN", 3) == 0 || memcmp(parser->at, "Inf", 3) == 0))
        return refuse(parser, "JSON has no NaN or Infinity; write null");
    return refuse(parser, next == '`' ? "remove the Markdown fence around the JSON" : problem);
}

static bool accept(Parser *parser, char character)
{
    if (parser->at == parser->end || *parser->at != character)
        return false;
    parser->at++;
    return true;
}

static bool accept_word(Parser *parser, const char *word)
{
    size_t length = strlen(word);
    if ((size_t)(parser->end - parser->at) < length || memcmp(parser->at, word, length) != 0)
        return false;
    parser->at += length;
    return true;
}

static bool accept_digits(Parser *parser)
{
    const char *start = parser->at;
    while (parser->at < parser->end && *parser->at >= '0' && *parser->at <= '9')
        parser->at++;
    return parser->at > start;
}

static void skip_space(Parser *parser)
{
    while (accept(parser, ' ') || accept(parser, '\n') || accept(parser, '\r') || accept(parser, '\t')) {
    }
}

static bool accept_mark(Parser *parser, char mark)
{
    skip_space(parser);
    return accept(parser, mark);
}

static bool parse_number(Parser *parser, Json *value)
{
    const char *start = parser->at;
    accept(parser, '-');
    if (!accept(parser, '0') && !accept_digits(parser))
        return refuse_unexpected(parser, "expected a value");
    const char *integer_end = parser->at;
    if (accept(parser, '.') && !accept_digits(parser))
        return refuse(parser, "expected a digit after the decimal point");
    if (accept(parser, 'e') || accept(parser, 'E')) {
        if (!accept(parser, '+'))
            accept(parser, '-');
        if (!accept_digits(parser))
            return refuse(parser, "expected a digit in the exponent");
    }
    Text literal = {start, (size_t)(parser->at - start)};
    if (parser->at == integer_end) {
        if (text_is(literal, "-0"))
            literal = text_of("0");
        *value = (Json){JSON_INTEGER, literal.length, .text = arena_copy(parser->arena, literal)};
        return value->text != NULL;
    }
    *value = (Json){JSON_FLOAT, 0, .number = decimal_read(literal)};
    if (isfinite(value->number))
        return true;
    parser->at = start;
    return refuse(parser, "the number is too large");
}

static bool parse_hex(Parser *parser, uint32_t *unit)
{
    *unit = 0;
    for (int i = 0; i < 4; i++, parser->at++) {
        int digit = parser->at < parser->end ? (uint8_t)*parser->at : 0;
        int letter = digit | 0x20;
        if (digit >= '0' && digit <= '9')
            *unit = *unit * 16 + (uint32_t)(digit - '0');
        else if (letter >= 'a' && letter <= 'f')
            *unit = *unit * 16 + (uint32_t)(letter - 'a' + 10);
        else
            return refuse(parser, "expected four hexadecimal digits after \\u");
    }
    return true;
}

/* Reads what follows a backslash. */
static bool parse_escape(Parser *parser, uint32_t *code_point)
{
    static const char letters[] = "\"\\/bfnrt";
    static const char meanings[] = "\"\\/\b\f\n\r\t";
    for (size_t i = 0; letters[i]; i++) {
        if (accept(parser, letters[i])) {
            *code_point = (uint8_t)meanings[i];
            return true;
        }
    }
    if (!accept(parser, 'u'))
        return refuse(parser, "unknown escape; write a backslash as \\\\");
    if (!parse_hex(parser, code_point))
        return false;
    if (*code_point < 0xD800 || *code_point > 0xDFFF)
        return true;
    Parser ahead = *parser;
    uint32_t low = 0;
    if (*code_point < 0xDC00 && accept_word(&ahead, "\\u") && parse_hex(&ahead, &low) && low >> 10 == 0xDC00 >> 10) {
        *code_point = 0x10000 + ((*code_point - 0xD800) << 10) + (low - 0xDC00);
        parser->at = ahead.at;
    } else {
        *code_point = 0xFFFD; /* half a pair, as is left where UTF-16 text was cut to a length */
    }
    return true;
}

/* Reads what follows an opening quote. Decoding never lengthens a string, so its source gives the room it needs. */
static bool parse_string(Parser *parser, Text *string)
{
    size_t available = (size_t)(parser->end - parser->at);
    size_t room = 0;
    while (room < available && parser->at[room] != '"')
        room += parser->at[room] == '\\' ? 2 : 1;
    char *decoded = arena_allocate(parser->arena, room + 1, 1);
    if (!decoded)
        return false;
    size_t length = 0;
    while (!accept(parser, '"')) {
        uint32_t code_point = 0;
        size_t bytes = utf8_decode(parser->at, (size_t)(parser->end - parser->at), &code_point);
        if (bytes == 0)
            return refuse(parser, "the text is not UTF-8");
        if (code_point < 0x20)
            return refuse(parser, "a line break or other control character in a string must be escaped");
        parser->at += bytes;
        if (code_point == '\\' && !parse_escape(parser, &code_point))
            return false;
        length += utf8_encode(code_point, decoded + length);
    }
    *string = (Text){decoded, length};
    return true;
}

static int member_order(const void *left, const void *right)
{
    const JsonMember *first = *(JsonMember *const *)left;
    const JsonMember *second = *(JsonMember *const *)right;
    int order = text_compare(first->key, second->key);
    return order ? order : (first > second) - (first < second);
}

/* Gives each repeated key its last value at its first position. Sorting bounds the time for any choice of keys. */
static bool members_merge(JsonMember *members, size_t *count)
{
    JsonMember *few[16];
    JsonMember **sorted = *count <= COUNT_OF(few) ? few : malloc(*count * sizeof(JsonMember *));
    if (!sorted)
        return false;
    for (size_t i = 0; i < *count; i++)
        sorted[i] = &members[i];
    qsort(sorted, *count, sizeof(JsonMember *), member_order);
    for (size_t first = 0, i = 1; i < *count; i++) {
        if (text_compare(sorted[first]->key, sorted[i]->key) == 0) {
            sorted[first]->value = sorted[i]->value;
            sorted[i]->key.data = NULL;
        } else {
            first = i;
        }
    }
    if (sorted != few)
        free(sorted);
    size_t kept = 0;
    for (size_t i = 0; i < *count; i++)
        if (members[i].key.data)
            members[kept++] = members[i];
    *count = kept;
    return true;
}

static void *stack_pop(Parser *parser, size_t base)
{
    size_t bytes = parser->stack.length - base;
    void *copy = parser->stack.failed ? NULL : arena_allocate(parser->arena, bytes, 1);
    if (copy && bytes)
        memcpy(copy, parser->stack.data + base, bytes);
    buffer_truncate(&parser->stack, base);
    return copy;
}

static bool refuse_trailing_comma(Parser *parser)
{
    parser->at--;
    return refuse(parser, "remove the comma before this closing bracket");
}

static bool parse_array(Parser *parser, int depth, Json *array)
{
    size_t base = parser->stack.length;
    size_t count = 0;
    for (; !accept_mark(parser, ']'); count++) {
        Json item;
        if (count > 0 && !accept(parser, ','))
            return refuse_unexpected(parser, "expected ',' or ']'");
        if (accept_mark(parser, ']'))
            return refuse_trailing_comma(parser);
        if (!parse_value(parser, depth, &item))
            return false;
        buffer_append(&parser->stack, &item, sizeof item);
    }
    *array = (Json){JSON_ARRAY, count, .items = stack_pop(parser, base)};
    return array->items != NULL;
}

static bool parse_object(Parser *parser, int depth, Json *object)
{
    size_t base = parser->stack.length;
    size_t count = 0;
    for (; !accept_mark(parser, '}'); count++) {
        JsonMember member;
        if (count > 0 && !accept(parser, ','))
            return refuse_unexpected(parser, "expected ',' or '}'");
        if (accept_mark(parser, '}'))
            return refuse_trailing_comma(parser);
        if (!accept_mark(parser, '"'))
            return refuse_unexpected(parser, "expected a member name in straight double quotes");
        if (!parse_string(parser, &member.key))
            return false;
        if (!accept_mark(parser, ':'))
            return refuse(parser, "expected ':'");
        if (!parse_value(parser, depth, &member.value))
            return false;
        buffer_append(&parser->stack, &member, sizeof member);
    }
    JsonMember *members = stack_pop(parser, base);
    if (!members || !members_merge(members, &count))
        return false;
    *object = (Json){JSON_OBJECT, count, .members = members};
    return true;
}

static bool parse_value(Parser *parser, int depth, Json *value)
{
    static const char *const words[] = {[JSON_NULL] = "null", [JSON_FALSE] = "false", [JSON_TRUE] = "true"};
    if (++parser->values > JSON_MAX_VALUES)
        return refuse(parser, "more than 4,194,304 values, which is too many tokens for any model");
    if (accept_mark(parser, '"')) {
        Text string;
        if (!parse_string(parser, &string))
            return false;
        *value = (Json){JSON_STRING, string.length, .text = string.data};
        return true;
    }
    bool is_array = accept(parser, '[');
    if (is_array || accept(parser, '{')) {
        if (depth == JSON_MAX_DEPTH)
            return refuse(parser, "nested more than 64 levels deep");
        return is_array ? parse_array(parser, depth + 1, value) : parse_object(parser, depth + 1, value);
    }
    for (size_t kind = 0; kind < COUNT_OF(words); kind++) {
        if (accept_word(parser, words[kind])) {
            *value = (Json){.kind = (JsonKind)kind};
            return true;
        }
    }
    return parse_number(parser, value);
}

static void report(const Parser *parser, Text source, decisor_status fault, Error *error)
{
    size_t line = 1;
    size_t column = 1;
    for (const char *at = source.data; at < parser->at; at++) {
        line += *at == '\n';
        column = *at == '\n' ? 1 : column + (((uint8_t)*at & 0xC0) != 0x80);
    }
    error_set(error, fault, "invalid JSON at line %zu, column %zu: %s", line, column, parser->problem);
}

const Json *json_parse(Arena *arena, Text source, decisor_status fault, Error *error)
{
    if (source.length == 0)
        source.data = "";
    Parser parser = {.at = source.data, .end = source.data + source.length, .arena = arena};
    Json *root = arena_array(arena, Json, 1);
    bool parsed = false;
    if (text_without_byte_order_mark(source).length != source.length)
        parser.problem = "a byte-order mark is not allowed";
    else
        parsed = root && parse_value(&parser, 0, root);
    buffer_free(&parser.stack);
    if (parsed) {
        skip_space(&parser);
        parsed = parser.at == parser.end || refuse_unexpected(&parser, "more text follows the value");
    }
    if (parsed)
        return root;
    if (parser.problem)
        report(&parser, source, fault, error);
    else
        (void)fail_memory(error);
    return NULL;
}

const Json *json_parse_file(Arena *arena, const char *path, Error *error)
{
    MappedFile file;
    if (!file_map(path, &file, error))
        return NULL;
    Text source = text_without_byte_order_mark((Text){file.data, file.size});
    const Json *root = json_parse(arena, source, DECISOR_ERROR_MODEL, error);
    file_unmap(&file);
    if (!root)
        error_add_prefix(error, "%s", path);
    return root;
}
