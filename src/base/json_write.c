#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/decimal.h"
#include "base/json.h"
#include "base/utf8.h"

void json_write_string(Buffer *output, Text string)
{
    static const char meanings[] = "\"\\\b\f\n\r\t";
    static const char letters[] = "\"\\bfnrt";
    buffer_append_string(output, "\"");
    size_t written = 0;
    for (size_t i = 0; i < string.length; i++) {
        uint8_t byte = (uint8_t)string.data[i];
        if (byte >= 0x20 && byte != '"' && byte != '\\')
            continue;
        buffer_append(output, string.data + written, i - written);
        written = i + 1;
        const char *meaning = memchr(meanings, byte, sizeof meanings - 1);
        if (meaning)
            buffer_printf(output, "\\%c", letters[meaning - meanings]);
        else
            buffer_printf(output, "\\u%04x", byte);
    }
    if (written < string.length)
        buffer_append(output, string.data + written, string.length - written);
    buffer_append_string(output, "\"");
}

void json_write_double(Buffer *output, double number)
{
    static const char zeros[] = "0000000000000000";
    Decimal decimal = decimal_shortest(number);
    const char *digits = decimal.digits;
    int count = (int)strlen(digits);
    int whole = decimal.exponent + 1; /* digits before the point */
    if (signbit(number))
        buffer_append_string(output, "-");
    if (decimal.exponent < -4 || decimal.exponent >= 16)
        buffer_printf(output, "%c%s%se%+03d", digits[0], count > 1 ? "." : "", digits + 1, decimal.exponent);
    else if (whole <= 0)
        buffer_printf(output, "0.%.*s%s", -whole, zeros, digits);
    else if (whole >= count)
        buffer_printf(output, "%s%.*s.0", digits, whole - count, zeros);
    else
        buffer_printf(output, "%.*s.%s", whole, digits, digits + whole);
}

static int key_order(const void *left, const void *right)
{
    return text_compare(((const JsonMember *)left)->key, ((const JsonMember *)right)->key);
}

static void write_object(Buffer *output, const Json *object, JsonStyle style)
{
    const JsonMember *members = object->members;
    Buffer sorted = {0};
    if (style == JSON_CANONICAL && object->count > 1) {
        buffer_append(&sorted, members, object->count * sizeof *members);
        if (sorted.failed) {
            output->failed = true;
            return;
        }
        qsort(sorted.data, object->count, sizeof *members, key_order);
        members = (const void *)sorted.data;
    }
    buffer_append_string(output, "{");
    for (size_t i = 0; i < object->count; i++) {
        if (i > 0)
            buffer_append_string(output, style == JSON_SPACED ? ", " : ",");
        json_write_string(output, members[i].key);
        buffer_append_string(output, style == JSON_SPACED ? ": " : ":");
        json_write(output, &members[i].value, style);
    }
    buffer_append_string(output, "}");
    buffer_free(&sorted);
}

void json_write(Buffer *output, const Json *value, JsonStyle style)
{
    switch (value ? value->kind : JSON_NULL) {
    case JSON_NULL:
        buffer_append_string(output, "null");
        break;
    case JSON_FALSE:
        buffer_append_string(output, "false");
        break;
    case JSON_TRUE:
        buffer_append_string(output, "true");
        break;
    case JSON_INTEGER:
        buffer_append(output, value->text, value->count);
        break;
    case JSON_FLOAT:
        json_write_double(output, value->number);
        break;
    case JSON_STRING:
        json_write_string(output, json_text(value));
        break;
    case JSON_ARRAY:
        buffer_append_string(output, "[");
        for (size_t i = 0; i < value->count; i++) {
            if (i > 0)
                buffer_append_string(output, style == JSON_SPACED ? ", " : ",");
            json_write(output, &value->items[i], style);
        }
        buffer_append_string(output, "]");
        break;
    case JSON_OBJECT:
        write_object(output, value, style);
        break;
    }
}

void json_write_unquoted(Buffer *output, const Json *value, JsonStyle style)
{
    if (json_is(value, JSON_STRING))
        buffer_append_text(output, json_text(value));
    else
        json_write(output, value, style);
}

void json_add_comma(Buffer *output)
{
    if (output->length > 0 && output->data[output->length - 1] != '{' && output->data[output->length - 1] != '[')
        buffer_append_string(output, ",");
}

void json_add_key_text(Buffer *output, Text key)
{
    json_add_comma(output);
    json_write_string(output, key);
    buffer_append_string(output, ":");
}

void json_add_key(Buffer *output, const char *key)
{
    json_add_key_text(output, text_of(key));
}

void json_add_text(Buffer *output, const char *key, Text value)
{
    json_add_key(output, key);
    json_write_string(output, value);
}

/* Such strings may be paths, which need not be UTF-8. */
void json_add_string(Buffer *output, const char *key, const char *value)
{
    Buffer clean = {0};
    for (Text rest = text_of(value ? value : ""); rest.length > 0;) {
        size_t valid = utf8_valid_length(rest.data, rest.length);
        size_t taken = size_max(valid, 1);
        buffer_append_text(&clean, valid ? (Text){rest.data, valid} : text_of("\xEF\xBF\xBD"));
        rest = (Text){rest.data + taken, rest.length - taken};
    }
    json_add_key(output, key);
    if (value)
        json_write_string(output, buffer_text(&clean));
    else
        buffer_append_string(output, "null");
    output->failed |= clean.failed;
    buffer_free(&clean);
}

void json_add_count(Buffer *output, const char *key, uint64_t value)
{
    json_add_key(output, key);
    buffer_printf(output, "%" PRIu64, value);
}

void json_add_double(Buffer *output, const char *key, double value)
{
    json_add_key(output, key);
    json_write_double(output, value);
}

void json_add_bool(Buffer *output, const char *key, bool value)
{
    json_add_key(output, key);
    buffer_append_string(output, value ? "true" : "false");
}
