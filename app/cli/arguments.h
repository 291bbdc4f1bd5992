/* A parsed command line, and its values as numbers and words. */
#ifndef DECISOR_CLI_ARGUMENTS_H
#define DECISOR_CLI_ARGUMENTS_H

#include "base/error.h"
#include "cli/options.h"

typedef struct {
    OptionId id;
    const char *value; /* "" for a switch */
} Argument;

/* In the order given. */
typedef struct {
    Argument *items;
    size_t count;
} Arguments;

/* The last value given, or NULL. */
const char *argument_last(const Arguments *arguments, OptionId id);
size_t argument_count(const Arguments *arguments, OptionId id);

/* Leaves `*number` as it is when the option is absent. */
bool argument_number(const Arguments *arguments, OptionId id, uint64_t least, uint64_t most, uint64_t *number,
                     Error *error);

/* The same for a number from 0 to 1. */
bool argument_share(const Arguments *arguments, OptionId id, const char *example, double *share, Error *error);

/* The same for one of two words: 1 for the first, and 2 for the second. */
bool argument_either(const Arguments *arguments, OptionId id, unsigned *which, Error *error);

#endif
