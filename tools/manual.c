/* Prints the man page, or a shell's completions, from the tables behind --help. Usage: manual man|bash|zsh|fish */
#include <stdio.h>
#include <string.h>

#include "base/buffer.h"
#include "commands/commands.h"

/* Writes `text` with each of the `special` characters after a backslash. */
static void escaped_print(const char *text, const char *special)
{
    for (; *text; text++)
        printf(strchr(special, *text) ? "\\%c" : "%c", *text);
}

static void roff_print(const char *text)
{
    for (; *text; text++) {
        const char *name = *text == '\\' ? "\\e" : *text == '-' ? "\\-" : *text == '\'' ? "\\(aq" : NULL;
        if (name || *text == '`')
            (void)fputs(name ? name : "\\(ga", stdout);
        else
            putchar(*text);
    }
}

static void man_option_print(const OptionSpec *spec)
{
    printf(".TP\n\\fB");
    if (spec->letter)
        printf("\\-%c, ", spec->letter);
    printf("\\-\\-");
    roff_print(spec->name);
    printf("\\fR \\fI");
    roff_print(spec->value ? spec->value : "");
    printf("\\fR\n\\&");
    roff_print(spec->help);
    printf("\n");
}

static bool is_model_option(const Command *command, OptionId id)
{
    return (command->options & MODEL_OPTIONS) == MODEL_OPTIONS && MODEL_OPTIONS & OPTION_BIT(id);
}

static void man_command_print(const Command *command)
{
    printf(".SS \"decisor %s ", command->name);
    roff_print(command->usage);
    printf("\"\n");
    roff_print(command->summary);
    printf(".%s\n", is_model_option(command, OPTION_MODEL) ? " It also takes the model options." : "");
    for (OptionId id = 0; id < OPTION_HELP; id++)
        if (command_takes(command, id) && !is_model_option(command, id))
            man_option_print(&option_specs[id]);
    printf(".PP\n.EX\n");
    roff_print(command->examples);
    printf(".EE\n");
}

static void man_print(void)
{
    printf(".TH DECISOR 1 \"\" \"Decisor %s\"\n.nh\n.ad l\n.SH NAME\ndecisor \\- run decision models\n.SH SYNOPSIS\n"
           ".B decisor\n.I COMMAND\n.RI [ OPTION ]...\n.SH DESCRIPTION\n"
           "A state and typed questions go in, and a probability for every option comes out.\n"
           "Results go to standard output; progress and messages go to standard error.\n"
           "Every command takes \\fB\\-\\-help\\fR.\n.SH COMMANDS\n",
           decisor_version());
    for (size_t i = 0; i < command_count; i++)
        man_command_print(commands[i]);
    printf(".SH MODEL OPTIONS\n");
    for (OptionId id = 0; id < OPTION_COUNT; id++)
        if (MODEL_OPTIONS & OPTION_BIT(id))
            man_option_print(&option_specs[id]);
    printf(".SH EXIT STATUS\n0, 1 for a failure, or 2 for wrong usage or input.\n.SH SEE ALSO\n"
           "The manual, with the environment variables, is in \\fIshare/doc/decisor/docs\\fR under the prefix.\n");
}

/* A value such as "auto|f32" lists its words; any other is completed as a file, if it can be one. */
static bool has_words(const OptionSpec *spec)
{
    return spec->value && spec->value[0] >= 'a' && spec->value[0] <= 'z';
}

static bool takes_file(const OptionSpec *spec)
{
    return spec == &option_specs[OPTION_MODEL] || spec == &option_specs[OPTION_AGAINST] ||
           (spec->value && spec != &option_specs[OPTION_STATE] &&
            (strstr(spec->value, "FILE") || strstr(spec->value, "DIR")));
}

static void words_print(const OptionSpec *spec)
{
    for (const char *at = spec->value; *at; at++)
        putchar(*at == '|' ? ' ' : *at);
}

static void bash_print(void)
{
    printf("_decisor() {\n    local words=\n    case ${COMP_WORDS[1]} in\n");
    for (size_t i = 0; i < command_count; i++) {
        printf("    %s) words='", commands[i]->name);
        for (OptionId id = 0; id < OPTION_COUNT; id++)
            if (command_takes(commands[i], id))
                printf(" --%s", option_specs[id].name);
        printf("' ;;\n");
    }
    printf(
        "    esac\n    [[ ${COMP_WORDS[COMP_CWORD]} == -* ]] || words=\n    case ${COMP_WORDS[COMP_CWORD - 1]} in\n");
    for (const OptionSpec *spec = option_specs; spec < option_specs + OPTION_COUNT; spec++) {
        if (!has_words(spec))
            continue;
        printf("    --%s) words='", spec->name);
        words_print(spec);
        printf("' ;;\n");
    }
    printf("    esac\n    ((COMP_CWORD > 1)) || words='--help --version");
    for (size_t i = 0; i < command_count; i++)
        printf(" %s", commands[i]->name);
    printf("'\n    COMPREPLY=($(compgen -W \"$words\" -- \"${COMP_WORDS[COMP_CWORD]}\"))\n}\n"
           "complete -o default -F _decisor decisor\n");
}

static void zsh_option_print(const OptionSpec *spec)
{
    printf(" \\\n    \"*\"");
    if (spec->letter)
        printf("{-%c,--%s}\"[", spec->letter, spec->name);
    else
        printf("--%s\"[", spec->name);
    escaped_print(spec->help, "[]\"`$");
    printf("]%s", spec->value ? ":value:" : "");
    if (has_words(spec)) {
        putchar('(');
        words_print(spec);
        putchar(')');
    }
    printf("%s\"", takes_file(spec) ? "_files" : "");
}

static void zsh_print(void)
{
    printf("#compdef decisor\nlocal -a subcommands=(\n");
    for (size_t i = 0; i < command_count; i++) {
        printf("  \"%s:", commands[i]->name);
        escaped_print(commands[i]->summary, "\"`$");
        printf("\"\n");
    }
    printf(")\nif ((CURRENT == 2)); then\n  _describe command subcommands\n  return\nfi\n"
           "shift words\n((CURRENT--))\ncase $words[1] in\n");
    for (size_t i = 0; i < command_count; i++) {
        printf("%s)\n  _arguments '*:file:_files'", commands[i]->name);
        for (OptionId id = 0; id < OPTION_COUNT; id++)
            if (command_takes(commands[i], id))
                zsh_option_print(&option_specs[id]);
        printf("\n  ;;\n");
    }
    printf("esac\n");
}

static void fish_option_print(const Command *command, const OptionSpec *spec)
{
    printf("complete -c decisor -n '__fish_seen_subcommand_from %s' -l %s", command->name, spec->name);
    if (spec->letter)
        printf(" -s %c", spec->letter);
    if (spec->value)
        printf(takes_file(spec) ? " -r" : " -x");
    if (has_words(spec)) {
        printf(" -a '");
        words_print(spec);
        printf("'");
    }
    printf(" -d '");
    escaped_print(spec->help, "'\\");
    printf("'\n");
}

static void fish_print(void)
{
    for (size_t i = 0; i < command_count; i++) {
        printf("complete -c decisor -n __fish_use_subcommand -f -a %s -d '", commands[i]->name);
        escaped_print(commands[i]->summary, "'\\");
        printf("'\n");
        for (OptionId id = 0; id < OPTION_COUNT; id++)
            if (command_takes(commands[i], id))
                fish_option_print(commands[i], &option_specs[id]);
    }
}

int main(int count, char **words)
{
    static const struct {
        const char *name;
        void (*print)(void);
    } forms[] = {{"man", man_print}, {"bash", bash_print}, {"zsh", zsh_print}, {"fish", fish_print}};
    for (size_t i = 0; count == 2 && i < COUNT_OF(forms); i++) {
        if (strcmp(words[1], forms[i].name) == 0) {
            forms[i].print();
            return fflush(stdout) != 0 || ferror(stdout);
        }
    }
    (void)fputs("Usage: manual man|bash|zsh|fish\n", stderr);
    return 2;
}
