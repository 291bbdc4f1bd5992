#include <signal.h>
#include <stdlib.h>

#include "cli/terminal.h"
#include "commands/commands.h"

enum { EXIT_WRONG_INPUT = 2 };

static void overview_print(FILE *stream)
{
    (void)fputs("Decisor runs decision models: a state and typed questions go in, probabilities come out.\n\n"
                "Usage: decisor COMMAND [OPTION...]\n\nCommands:\n",
                stream);
    for (size_t i = 0; i < command_count; i++)
        (void)fprintf(stream, "  %-11s%s\n", commands[i]->name, commands[i]->summary);
    (void)fprintf(stream,
                  "\nExamples:\n%s\n`decisor COMMAND --help` lists a command's options, and `decisor --version` "
                  "prints the version.\n",
                  ask_command.examples);
}

static bool command_run(const char *name, char **words, size_t count, Error *error)
{
    size_t index = 0;
    while (index < command_count && strcmp(name, commands[index]->name) != 0)
        index++;
    if (index == command_count)
        return fail(error, DECISOR_ERROR_ARGUMENT, "unknown command \"%s\"; see `decisor --help`", name);
    Arguments arguments = {calloc(count + 1, sizeof(Argument)), 0};
    bool ok = arguments.items ? arguments_parse(commands[index], words, count, &arguments, error) : fail_memory(error);
    if (ok && argument_last(&arguments, OPTION_HELP))
        command_print_help(commands[index]);
    else if (ok)
        ok = commands[index]->run(&arguments, error);
    free(arguments.items);
    return ok;
}

int main(int count, char **words)
{
    /* A file size limit is then an error to report, like a full disk. */
    (void)signal(SIGXFSZ, SIG_IGN);
    if (count < 2) {
        overview_print(stderr);
        return EXIT_WRONG_INPUT;
    }
    Error error;
    Text first = text_of(words[1]);
    bool ok = true;
    if (text_is(first, "help") && count > 2)
        ok = command_run(words[2], (char *[]){"--help"}, 1, &error);
    else if (text_is(first, "help") || text_is(first, "--help") || text_is(first, "-h"))
        overview_print(stdout);
    else if (text_is(first, "--version"))
        printf("decisor %s\n", decisor_version());
    else
        ok = command_run(words[1], words + 2, (size_t)count - 2, &error);
    if (ok && (fflush(stdout) != 0 || ferror(stdout)))
        ok = fail_system(&error, "cannot write to standard output");
    if (ok)
        return EXIT_SUCCESS;
    terminal_note("%s", error.message);
    bool is_wrong_input = error.status == DECISOR_ERROR_ARGUMENT || error.status == DECISOR_ERROR_REQUEST;
    return is_wrong_input ? EXIT_WRONG_INPUT : EXIT_FAILURE;
}
