#include "request_flags.h"

static bool tokens_run(const Arguments *arguments, Error *error)
{
    Buffer body = {0};
    Request request = {0};
    OpenModel opened = {0};
    char *rows = NULL;
    bool ok = request_from_arguments(arguments, &body, &request, error) &&
              open_model(&opened, arguments, DECISOR_NO_WEIGHTS, error);
    decisor_request call = request_of(buffer_text(&body));
    ok = ok && decisor_tokens(opened.model, &call, &rows, error) == DECISOR_OK;
    if (ok)
        puts(rows);
    decisor_free(rows);
    open_model_close(&opened);
    request_free(&request);
    buffer_free(&body);
    return ok;
}

const Command tokens_command = {.name = "tokens",
                                .summary = "Print each question's token ids and read positions, loading no weights",
                                .usage = "--state TEXT QUESTION... | --request FILE",
                                .examples = "  decisor tokens --request request.json | jq '.rows[].ids | length'\n",
                                .options = REQUEST_OPTIONS | OPTION_BIT(OPTION_MODEL) | OPTION_BIT(OPTION_JSON),
                                .run = tokens_run};
