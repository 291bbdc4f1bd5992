#include "quantizer/json_edit.h"

#include <inttypes.h>
#include <stdio.h>

Json json_of_string(Arena *arena, const char *string)
{
    const char *copy = arena_copy(arena, text_of(string));
    return copy ? (Json){JSON_STRING, strlen(copy), .text = copy} : (Json){.kind = JSON_NULL};
}

Json json_of_count(Arena *arena, uint64_t count)
{
    char digits[24];
    (void)snprintf(digits, sizeof digits, "%" PRIu64, count);
    Json value = json_of_string(arena, digits);
    value.kind = value.kind == JSON_STRING ? JSON_INTEGER : JSON_NULL;
    return value;
}

Json json_with(Arena *arena, const Json *object, const char *key, Json value)
{
    size_t count = json_is(object, JSON_OBJECT) ? object->count : 0;
    JsonMember *members = arena_array(arena, JsonMember, count + 1);
    if (!members)
        return (Json){.kind = JSON_NULL};
    size_t place = count;
    for (size_t i = 0; i < count; i++) {
        members[i] = object->members[i];
        place = text_is(members[i].key, key) ? i : place;
    }
    members[place] = (JsonMember){text_of(key), value};
    return (Json){JSON_OBJECT, count + (place == count), .members = members};
}

static void value_write(Buffer *output, const Json *value, int indent)
{
    bool is_object = value->kind == JSON_OBJECT;
    if ((!is_object && value->kind != JSON_ARRAY) || value->count == 0) {
        json_write(output, value, JSON_COMPACT);
        return;
    }
    buffer_append_string(output, is_object ? "{" : "[");
    for (size_t i = 0; i < value->count; i++) {
        buffer_printf(output, "%s\n%*s", i ? "," : "", indent + 2, "");
        if (is_object) {
            json_write_string(output, value->members[i].key);
            buffer_append_string(output, ": ");
        }
        value_write(output, is_object ? &value->members[i].value : &value->items[i], indent + 2);
    }
    buffer_printf(output, "\n%*s%s", indent, "", is_object ? "}" : "]");
}

void json_write_indented(Buffer *output, const Json *value)
{
    value_write(output, value, 0);
    buffer_append_string(output, "\n");
}
