#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "cli/command.h"

#ifdef __aarch64__
#define ISA_NAMES "scalar, neon, dotprod or i8mm"
#else
#define ISA_NAMES "scalar, avx2, avxvnni, avx512 or amx"
#endif

const OptionSpec option_specs[OPTION_COUNT] = {
    [OPTION_STATE] = {"state", 0, "TEXT|@FILE|-", "what the questions are about"},
    [OPTION_NOUL] = {"noul", 0, "ID=QUESTION", "add a yes-or-no question"},
    [OPTION_CHOICE] = {"choice", 0, "ID=QUESTION", "add a choice; its options follow"},
    [OPTION_OPTION] = {"option", 0, "KEY[=DESCRIPTION]", "an option of the last choice; true or false for a noul"},
    [OPTION_SCORE] = {"score", 0, "ID=QUESTION", "add a score; its levels follow, lowest first"},
    [OPTION_LEVEL] = {"level", 0, "TEXT", "a level of the last score"},
    [OPTION_QUESTIONS] = {"questions", 0, "FILE", "add the questions of a JSON object"},
    [OPTION_REQUEST] = {"request", 0, "FILE|-", "a whole /v1/systemone body, in place of the above"},
    [OPTION_IMAGE] = {"image", 0, "FILE|URL", "add an image, such as a PNG, JPEG or HEIC; repeatable"},
    [OPTION_VIDEO] = {"video", 0, "FILE|URL", "add an MP4, WebM, MOV, MKV or TS video; repeatable"},
    [OPTION_ENCODING] = {"encoding", 0, "NAME", "of a file with no byte-order mark, such as windows-1252 (UTF-8)"},
    [OPTION_REQUESTS] = {"requests", 0, "FILE", "time these requests, one JSON body a line"},
    [OPTION_RUNS] = {"runs", 0, "N", "how many times to run each workload (5)"},
    [OPTION_FORCE] = {"force", 0, NULL, "hash the files again, and download damaged ones"},
    [OPTION_DEVICES] = {"devices", 0, NULL, "list what --device can name, with memory"},
    [OPTION_OUTPUT] = {"output", 'o', "DIR", "the folder to write; it must be new or empty"},
    [OPTION_METHOD] = {"method", 0, "awq|rtn", "awq (the default) learns from samples; rtn rounds plainly"},
    [OPTION_SAMPLES] = {"samples", 0, "FILE|-", "requests like those the model will get, one JSON body a line"},
    [OPTION_INPUT] = {"", 0, "FILE|-", ""},
    [OPTION_STATE_COLUMN] = {"state-column", 0, "NAME",
                             "the column or member that holds the state (state); repeatable"},
    [OPTION_ID_COLUMN] = {"id-column", 0, "NAME", "the one that holds its id (id, else the row's number)"},
    [OPTION_HEADER_LINE] = {"header-line", 0, "N", "the line of a table's header, where that is ambiguous"},
    [OPTION_QUOTING] = {"quoting", 0, "csv|none", "whether quotes enclose cells or are text, where that is ambiguous"},
    [OPTION_LABEL_COLUMN] = {"label-column", 0, "[ID=]NAME",
                             "the column or member with a question's labels; repeatable"},
    [OPTION_LEVEL_LABELS] = {"level-labels", 0, "index|text", "what labels mean where a score's levels are numbers"},
    [OPTION_OUTPUT_FILE] = {"output", 'o', "FILE", "the file to write"},
    [OPTION_AGAINST] = {"against", 0, "MODEL|RESULTS", "compare with a model, a precision, or batch's JSON Lines"},
    [OPTION_REPORT] = {"report", 0, "FILE.html", "also write a page with plots and the worst mistakes"},
    [OPTION_ACCURACY] = {"accuracy", 0, "SHARE", "find the threshold that reaches this accuracy (0.95)"},
    [OPTION_OFFSETS] = {"offsets", 0, NULL, "also correct a lean toward yes, or toward some levels"},
    [OPTION_HOST] = {"host", 0, "ADDRESS", "where to listen (127.0.0.1)"},
    [OPTION_PORT] = {"port", 0, "N", "the port (8899); 0 takes a free one"},
    [OPTION_API_KEY] = {"api-key", 0, "KEY", "require this bearer key (DECISOR_API_KEY); repeatable"},
    [OPTION_ALLOW_ORIGIN] = {"allow-origin", 0, "ORIGIN", "let pages from this origin call the server; repeatable"},
    [OPTION_ALLOW_HOST] = {"allow-host", 0, "NAME", "accept this name in the Host header; repeatable"},
    [OPTION_MAX_QUEUE] = {"max-queue", 0, "N", "requests that may wait or run, per model (256)"},
    [OPTION_MAX_QUEUE_TOKENS] = {"max-queue-tokens", 0, "N", "their tokens, per model (4194304)"},
    [OPTION_MAX_BODY_MB] = {"max-body-mb", 0, "N", "the largest request body, as sent and decoded (96)"},
    [OPTION_MODEL] = {"model", 'm', "NAME", "folder, hub id[@revision] or short name (DECISOR_MODEL, else kai)"},
    [OPTION_PRECISION] = {"precision", 0, "auto|f32|q8|q4",
                          "auto: a package's own integers, else q8 unless that is too far from f32"},
    [OPTION_RECHECK] = {"recheck", 0, "MARGIN", "answer again at f32 when the two best options are closer than this"},
    [OPTION_CONFIDENCE] = {"confidence", 0, "FORMULA", "typesafe (the default), or entropy as in the packages"},
    [OPTION_CALIBRATION] = {"calibration", 0, "FILE", "correct the probabilities as `decisor calibrate` found"},
    [OPTION_AVERAGE_ORDERS] = {"average-orders", 0, NULL,
                               "also ask each choice with its options reversed, and average"},
    [OPTION_MAX_PIXELS] = {"max-pixels", 0, "N", "read images (1638400) and frames (200704) smaller, for speed"},
    [OPTION_RAW_INPUT] = {"raw-input", 0, NULL, "read control tokens and images as the authors' runtime does"},
    [OPTION_UPRIGHT] = {"upright", 0, NULL, "turn photos as their EXIF orientation says, even with --raw-input"},
    [OPTION_THREADS] = {"threads", 0, "N", "default: the cores that affinity and cgroup allow"},
    [OPTION_ISA] = {"isa", 0, "NAME", ISA_NAMES "; default: the best"},
    [OPTION_DEVICE] = {"device", 0, "NAME", "cpu (the default), gpu, or one of `decisor list --devices`"},
    [OPTION_NO_SHARE] = {"no-share", 0, NULL, "compute each question's row alone, for measuring"},
    [OPTION_CACHE_MB] = {"cache-mb", 0, "N", "memory kept across requests (1024 for serve and mcp, else 0)"},
    [OPTION_JSON] = {"json", 0, NULL, "print JSON"},
    [OPTION_HELP] = {"help", 'h', NULL, "print this help"}};

bool command_takes(const Command *command, OptionId id)
{
    return id == OPTION_HELP || (id != OPTION_INPUT && command->options & OPTION_BIT(id));
}

/* Finds "--name", "--name=value" or "-x". */
static OptionId option_find(const Command *command, const char *word, const char **attached)
{
    bool is_long = word[1] == '-';
    Text name = is_long ? (Text){word + 2, strcspn(word + 2, "=")} : text_of(word + 1);
    *attached = name.data[name.length] == '=' ? name.data + name.length + 1 : NULL;
    for (OptionId id = 0; id < OPTION_COUNT; id++)
        if (command_takes(command, id) &&
            (is_long ? text_is(name, option_specs[id].name) : name.length == 1 && word[1] == option_specs[id].letter))
            return id;
    return OPTION_COUNT;
}

/* Each value of these is used, or the command itself refuses a second. */
#define LISTED_OPTIONS                                                                                                 \
    ((REQUEST_OPTIONS & ~OPTION_BIT(OPTION_ENCODING)) | OPTION_BIT(OPTION_SAMPLES) | OPTION_BIT(OPTION_STATE_COLUMN) | \
     OPTION_BIT(OPTION_LABEL_COLUMN) | OPTION_BIT(OPTION_API_KEY) | OPTION_BIT(OPTION_ALLOW_ORIGIN) |                  \
     OPTION_BIT(OPTION_ALLOW_HOST) | OPTION_BIT(OPTION_MODEL))

/* Resources, which never change an answer. A later value overrides that of a script or a service file. */
#define OVERRIDDEN_OPTIONS                                                                          \
    (OPTION_BIT(OPTION_PORT) | OPTION_BIT(OPTION_MAX_QUEUE) | OPTION_BIT(OPTION_MAX_QUEUE_TOKENS) | \
     OPTION_BIT(OPTION_MAX_BODY_MB) | OPTION_BIT(OPTION_THREADS) | OPTION_BIT(OPTION_CACHE_MB))

static bool repetition_check(const Arguments *arguments, Argument next, Error *error)
{
    if (OPTION_BIT(next.id) & (LISTED_OPTIONS | OVERRIDDEN_OPTIONS))
        return true;
    const char *earlier = argument_last(arguments, next.id);
    return !earlier || strcmp(earlier, next.value) == 0 ||
           fail(error, DECISOR_ERROR_ARGUMENT, "--%s takes one value, but is given \"%s\" and \"%s\"",
                option_specs[next.id].name, earlier, next.value);
}

bool arguments_parse(const Command *command, char **words, size_t count, Arguments *arguments, Error *error)
{
    for (size_t i = 0; i < count; i++) {
        const char *word = words[i];
        const char *value = word;
        bool is_option = word[0] == '-' && word[1] != '\0';
        bool awaits_input = command->options & OPTION_BIT(OPTION_INPUT) && !argument_last(arguments, OPTION_INPUT);
        OptionId id = is_option ? option_find(command, word, &value) : awaits_input ? OPTION_INPUT : OPTION_MODEL;
        if (!is_option && !command->takes_model_name && !awaits_input)
            return fail(error, DECISOR_ERROR_ARGUMENT, "unexpected \"%s\"; put text that has spaces in quotes", word);
        if (id == OPTION_COUNT)
            return fail(error, DECISOR_ERROR_ARGUMENT, "%s has no option %.*s; see `decisor %s --help`", command->name,
                        (int)strcspn(word, "="), word, command->name);
        const OptionSpec *spec = &option_specs[id];
        if (value && !spec->value)
            return fail(error, DECISOR_ERROR_ARGUMENT, "--%s takes no value", spec->name);
        if (!value && spec->value && i + 1 == count)
            return fail(error, DECISOR_ERROR_ARGUMENT, "--%s needs a value: %s", spec->name, spec->value);
        if (!value)
            value = spec->value ? words[++i] : "";
        if (!repetition_check(arguments, (Argument){id, value}, error))
            return false;
        arguments->items[arguments->count++] = (Argument){id, value};
    }
    return true;
}

void command_print_help(const Command *command)
{
    printf("%s.\n\nUsage: decisor %s %s\n\nOptions:\n", command->summary, command->name, command->usage);
    for (OptionId id = 0; id < OPTION_COUNT; id++) {
        const OptionSpec *spec = &option_specs[id];
        if (!command_takes(command, id))
            continue;
        int width = spec->letter ? printf("  -%c, ", spec->letter) : printf("      ");
        width += printf("--%s %s", spec->name, spec->value ? spec->value : "");
        printf("%*s%s\n", 34 - width, "", spec->help);
    }
    printf("\nExamples:\n%s", command->examples);
}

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
