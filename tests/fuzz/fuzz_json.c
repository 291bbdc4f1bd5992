/* Any bytes either parse or give a clean message; and what is written reads back as the same value. */
#include "base/utf8.h"
#include "fuzz.h"

static void round_trip_check(Arena *arena, const Json *value, JsonStyle style)
{
    Error error;
    Buffer first = {0};
    Buffer second = {0};
    json_write(&first, value, style);
    const Json *again = json_parse(arena, buffer_text(&first), DECISOR_ERROR_REQUEST, &error);
    require(again != NULL, "written JSON parses");
    json_write(&second, again, style);
    require(text_compare(buffer_text(&first), buffer_text(&second)) == 0, "writing is stable");
    require(value->kind != JSON_FLOAT || again->number == value->number, "a float keeps its value");
    buffer_free(&first);
    buffer_free(&second);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Arena arena = {0};
    Error error;
    const Json *value = json_parse(&arena, (Text){(const char *)data, size}, DECISOR_ERROR_REQUEST, &error);
    if (value) {
        require(utf8_valid_length((const char *)data, size) == size, "only UTF-8 is accepted");
        for (JsonStyle style = JSON_COMPACT; style <= JSON_SPACED; style++)
            round_trip_check(&arena, value, style);
    } else {
        require(error.status == DECISOR_ERROR_REQUEST && strstr(error.message, "line "), "a refusal says where");
    }
    arena_free(&arena);
    return 0;
}
