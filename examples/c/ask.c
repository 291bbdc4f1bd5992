/* Asks a model one question. Usage: ask [MODEL] */
#include <decisor.h>
#include <stdio.h>
#include <string.h>

int main(int count, char **words)
{
    const char *json = "{\"state\": \"The lamp came broken.\", \"questions\":"
                       " {\"damaged\": {\"type\": \"noul\", \"instructions\": \"Is the item damaged?\"}}}";
    decisor_request request = {.size = sizeof request, .json = json, .json_bytes = strlen(json)};
    decisor_model *model = NULL;
    char *response = NULL;
    decisor_error error;

    if (decisor_open(count > 1 ? words[1] : NULL, NULL, &model, &error) == DECISOR_OK &&
        decisor_ask(model, &request, &response, &error) == DECISOR_OK)
        puts(response);
    else
        (void)fprintf(stderr, "%s\n", error.message);

    decisor_free(response);
    decisor_close(model);
    return error.status != DECISOR_OK;
}
