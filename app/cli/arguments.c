#include "cli/arguments.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/buffer.h"

const char *argument_last(const Arguments *arguments, OptionId id)
{
    for (size_t i = arguments->count; i-- > 0;)
        if (arguments->items[i].id == id)
            return arguments->items[i].value;
    return NULL;
}

size_t argument_count(const Arguments *arguments, OptionId id)
{
    size_t count = 0;
    for (size_t i = 0; i < arguments->count; i++)
        count += arguments->items[i].id == id;
    return count;
}

bool argument_number(const Arguments *arguments, OptionId id, uint64_t least, uint64_t most, uint64_t *number,
                     Error *error)
{
    const char *text = argument_last(arguments, id);
    if (!text)
        return true;
    char *end = NULL;
    errno = 0;
    *number = strtoull(text, &end, 10);
    if (text[0] < '0' || text[0] > '9' || *end || errno || *number < least || *number > most)
        return fail(error, DECISOR_ERROR_ARGUMENT,
                    "--%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not \"%s\"", option_specs[id].name,
                    least, most, text);
    return true;
}

bool argument_share(const Arguments *arguments, OptionId id, const char *example, double *share, Error *error)
{
    const char *text = argument_last(arguments, id);
    if (!text)
        return true;
    char *end = NULL;
    *share = strtod(text, &end);
    return (end > text && *end == 0 && *share >= 0 && *share <= 1) ||
           fail(error, DECISOR_ERROR_ARGUMENT, "--%s takes a number from 0 to 1, such as %s, not \"%s\"",
                option_specs[id].name, example, text);
}

bool argument_either(const Arguments *arguments, OptionId id, unsigned *which, Error *error)
{
    const char *text = argument_last(arguments, id);
    if (!text)
        return true;
    const char *words = option_specs[id].value;
    Text first = {words, strcspn(words, "|")};
    const char *second = words + first.length + 1;
    *which = text_is(first, text) ? 1 : 2;
    return *which == 1 || strcmp(second, text) == 0 ||
           fail(error, DECISOR_ERROR_ARGUMENT, "--%s takes %.*s or %s, not \"%s\"", option_specs[id].name,
                (int)first.length, first.data, second, text);
}
