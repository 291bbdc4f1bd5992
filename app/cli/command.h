/* The command line. One table of options drives both parsing and --help. */
#ifndef DECISOR_CLI_COMMAND_H
#define DECISOR_CLI_COMMAND_H

#include <stdio.h>

#include "base/json.h"

typedef enum {
    OPTION_STATE,
    OPTION_NOUL,
    OPTION_CHOICE,
    OPTION_OPTION,
    OPTION_SCORE,
    OPTION_LEVEL,
    OPTION_QUESTIONS,
    OPTION_REQUEST,
    OPTION_IMAGE,
    OPTION_VIDEO,
    OPTION_ENCODING,
    OPTION_REQUESTS,
    OPTION_RUNS,
    OPTION_FORCE,
    OPTION_DEVICES,
    OPTION_OUTPUT,
    OPTION_METHOD,
    OPTION_SAMPLES,
    OPTION_INPUT, /* the plain word of a command that takes a data set */
    OPTION_STATE_COLUMN,
    OPTION_ID_COLUMN,
    OPTION_HEADER_LINE,
    OPTION_QUOTING,
    OPTION_LABEL_COLUMN,
    OPTION_LEVEL_LABELS,
    OPTION_OUTPUT_FILE,
    OPTION_AGAINST,
    OPTION_REPORT,
    OPTION_ACCURACY,
    OPTION_OFFSETS,
    OPTION_HOST,
    OPTION_PORT,
    OPTION_API_KEY,
    OPTION_ALLOW_ORIGIN,
    OPTION_ALLOW_HOST,
    OPTION_MAX_QUEUE,
    OPTION_MAX_QUEUE_TOKENS,
    OPTION_MAX_BODY_MB,
    OPTION_MODEL,
    OPTION_PRECISION,
    OPTION_RECHECK,
    OPTION_CONFIDENCE,
    OPTION_CALIBRATION,
    OPTION_AVERAGE_ORDERS,
    OPTION_MAX_PIXELS,
    OPTION_RAW_INPUT,
    OPTION_UPRIGHT,
    OPTION_THREADS,
    OPTION_ISA,
    OPTION_DEVICE,
    OPTION_NO_SHARE,
    OPTION_CACHE_MB,
    OPTION_JSON,
    OPTION_HELP,
    OPTION_COUNT
} OptionId;

#define OPTION_BIT(id) (UINT64_C(1) << (id))

/* Groups of options that several commands take. */
#define REQUEST_OPTIONS (OPTION_BIT(OPTION_ENCODING + 1) - 1)
#define DATA_OPTIONS                                              \
    (OPTION_BIT(OPTION_QUESTIONS) | OPTION_BIT(OPTION_ENCODING) | \
     (OPTION_BIT(OPTION_QUOTING + 1) - OPTION_BIT(OPTION_INPUT)))
#define LABEL_OPTIONS (OPTION_BIT(OPTION_LABEL_COLUMN) | OPTION_BIT(OPTION_LEVEL_LABELS))
#define READING_OPTIONS (OPTION_BIT(OPTION_UPRIGHT + 1) - OPTION_BIT(OPTION_AVERAGE_ORDERS))
#define MODEL_OPTIONS (OPTION_BIT(OPTION_CACHE_MB + 1) - OPTION_BIT(OPTION_MODEL))

typedef struct {
    const char *name;
    char letter;       /* or 0 */
    const char *value; /* what it takes, or NULL for a switch */
    const char *help;
} OptionSpec;

extern const OptionSpec option_specs[OPTION_COUNT];

typedef struct {
    OptionId id;
    const char *value; /* "" for a switch */
} Argument;

/* In the order given. */
typedef struct {
    Argument *items;
    size_t count;
} Arguments;

typedef struct {
    const char *name;
    const char *summary;
    const char *usage;
    const char *examples;
    uint64_t options;
    bool takes_model_name; /* as a plain word, in place of --model */
    bool (*run)(const Arguments *arguments, Error *error);
} Command;

extern const Command ask_command, tokens_command, serve_command, mcp_command, pull_command, list_command,
    inspect_command, verify_command, quantize_command, bench_command, batch_command, eval_command, calibrate_command;

/* Those of this build, in the order of --help. */
extern const Command *const commands[];
extern const size_t command_count;

bool command_takes(const Command *command, OptionId id);

/* `arguments->items` must have room for `count`. */
bool arguments_parse(const Command *command, char **words, size_t count, Arguments *arguments, Error *error);
void command_print_help(const Command *command);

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

/* The library's options as the command line sets them, with progress drawn on standard error. */
bool model_options_read(const Arguments *arguments, uint32_t flags, decisor_options *options, Error *error);

/* The one model that is named, or NULL in `*name` for the default. */
bool model_name_read(const Arguments *arguments, const char **name, Error *error);

/* A model, with its description parsed. Starts zeroed. */
typedef struct {
    decisor_model *model;
    const Json *description;
    double load_seconds;
    Arena arena;
} OpenModel;

bool open_model(OpenModel *opened, const Arguments *arguments, uint32_t flags, Error *error);
bool open_model_named(OpenModel *opened, const char *name, const decisor_options *options, Error *error);
const char *open_model_fact(const OpenModel *opened, const char *key); /* a string or an integer's digits, else "" */
void open_model_close(OpenModel *opened);

static inline decisor_request request_of(Text json)
{
    return (decisor_request){.size = sizeof(decisor_request), .json = json.data, .json_bytes = json.length};
}

#endif
