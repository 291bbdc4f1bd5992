#include "cli/open_model.h"
#include "cli/terminal.h"
#include "commands/commands.h"

static void files_print(const OpenModel *opened)
{
    const Json *files = json_get(opened->description, "files");
    size_t verified = 0;
    for (const Json *file = files->items; file < files->items + files->count; file++) {
        bool is_verified = json_is(json_get(file, "verified"), JSON_TRUE);
        verified += is_verified;
        printf("%-8s %s  ", is_verified ? "ok" : "unlisted", json_text(json_get(file, "sha256")).data);
        terminal_print_text(stdout, json_text(json_get(file, "name")));
        printf("\n");
    }
    terminal_print_text(stdout, text_of(open_model_fact(opened, "name")));
    printf(": every tensor is in place, and %zu of %zu files match a stated SHA-256%s\n", verified, files->count,
           verified < files->count ? "; nothing states one for the others" : "");
}

/* Loading checks all there is to check; f32 spares the packing. */
static bool verify_run(const Arguments *arguments, Error *error)
{
    const char *name = NULL;
    decisor_options options;
    if (!model_choice_read(arguments, DECISOR_VERIFY | DECISOR_OFFLINE, &name, &options, error))
        return false;
    options.precision = "f32";
    OpenModel opened = {0};
    bool ok = open_model_named(&opened, name, &options, error);
    if (ok && argument_last(arguments, OPTION_JSON)) {
        Buffer text = {0};
        buffer_append_string(&text, "{");
        json_add_string(&text, "name", open_model_fact(&opened, "name"));
        json_add_key(&text, "files");
        json_write(&text, json_get(opened.description, "files"), JSON_COMPACT);
        buffer_append_string(&text, "}");
        ok = output_line(&text, error);
    } else if (ok) {
        files_print(&opened);
    }
    open_model_close(&opened);
    return ok;
}

const Command verify_command = {.name = "verify",
                                .summary = "Hash a model's files again, and check them and its tensors",
                                .usage = "[MODEL]",
                                .examples = "  decisor verify kai\n",
                                .options = OPTION_BIT(OPTION_MODEL) | OPTION_BIT(OPTION_JSON),
                                .takes_model_name = true,
                                .run = verify_run};
