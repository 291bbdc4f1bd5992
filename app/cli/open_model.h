/* Opens the model that a command line asks for. */
#ifndef DECISOR_CLI_OPEN_MODEL_H
#define DECISOR_CLI_OPEN_MODEL_H

#include "base/json.h"
#include "cli/arguments.h"

/* The library's options as the command line sets them, with progress drawn on standard error. */
bool model_options_read(const Arguments *arguments, uint32_t flags, decisor_options *options, Error *error);

/* The same, with the one model that is named, or NULL in `*name` for the default. */
bool model_choice_read(const Arguments *arguments, uint32_t flags, const char **name, decisor_options *options,
                       Error *error);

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

/* The response to `body`, parsed into `arena`. `seconds`, which may be NULL, grows by the time that an answer took. */
const Json *response_get(decisor_model *model, Text body, Arena *arena, double *seconds, Error *error);

#endif
