#include "input/request_input.h"

static bool tokens_run(const Arguments *arguments, Error *error)
{
    Inquiry inquiry = {0};
    OpenModel opened = {0};
    char *rows = NULL;
    bool ok =
        inquiry_read(&inquiry, arguments, error) && open_model(&opened, arguments, DECISOR_NO_WEIGHTS, error) &&
        (decisor_tokens(opened.model, &inquiry.call, &rows, error) == DECISOR_OK || inquiry_fail(&inquiry, error));
    if (ok)
        puts(rows);
    decisor_free(rows);
    open_model_close(&opened);
    inquiry_free(&inquiry);
    return ok;
}

const Command tokens_command = {
    .name = "tokens",
    .summary = "Print each question's token ids and read positions, loading no weights",
    .usage = "--state TEXT QUESTION... | --request FILE",
    .examples = "  decisor tokens --request request.json | jq '.rows[].ids | length'\n"
                "  decisor tokens -m d3-edge --request request.json --image photo.jpg --max-pixels 300000\n",
    .options = REQUEST_OPTIONS | READING_OPTIONS | OPTION_BIT(OPTION_MODEL) | OPTION_BIT(OPTION_JSON),
    .run = tokens_run};
