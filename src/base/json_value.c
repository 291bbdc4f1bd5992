#include <math.h>

#include "base/decimal.h"
#include "base/json.h"

bool json_is(const Json *value, JsonKind kind)
{
    return value && value->kind == kind;
}

const Json *json_get_text(const Json *object, Text key)
{
    if (!json_is(object, JSON_OBJECT))
        return NULL;
    for (size_t i = 0; i < object->count; i++)
        if (object->members[i].key.length == key.length && text_compare(object->members[i].key, key) == 0)
            return &object->members[i].value;
    return NULL;
}

const Json *json_get(const Json *object, const char *key)
{
    return json_get_text(object, text_of(key));
}

const char *json_string(const Json *value)
{
    return json_is(value, JSON_STRING) && strlen(value->text) == value->count ? value->text : NULL;
}

Text json_text(const Json *value)
{
    return json_is(value, JSON_STRING) ? (Text){value->text, value->count} : text_of("");
}

bool json_is_string(const Json *value, const char *string)
{
    return json_is(value, JSON_STRING) && text_is(json_text(value), string);
}

bool json_is_missing(const Json *value)
{
    return !value || value->kind == JSON_NULL;
}

bool json_is_falsy(const Json *value)
{
    double number = 0;
    if (json_is(value, JSON_INTEGER) || json_is(value, JSON_FLOAT))
        return json_to_double(value, &number) && number == 0;
    return !value || (value->kind != JSON_TRUE && value->count == 0);
}

bool json_to_double(const Json *value, double *number)
{
    if (json_is(value, JSON_FLOAT))
        *number = value->number;
    else if (json_is(value, JSON_INTEGER))
        *number = decimal_read((Text){value->text, value->count});
    else
        return false;
    return isfinite(*number);
}

bool json_to_uint64(const Json *value, uint64_t *number)
{
    if (!json_is(value, JSON_INTEGER) || value->text[0] == '-')
        return false;
    uint64_t sum = 0;
    for (size_t i = 0; i < value->count; i++) {
        uint64_t digit = (uint64_t)(value->text[i] - '0');
        if (sum > (UINT64_MAX - digit) / 10)
            return false;
        sum = sum * 10 + digit;
    }
    *number = sum;
    return true;
}

const char *json_kind_name(const Json *value)
{
    static const char *const names[] = {"null",     "a boolean", "a boolean", "a number",
                                        "a number", "a string",  "an array",  "an object"};
    return value ? names[value->kind] : "nothing";
}
