/* encode FOLDER: the tokenizer in FOLDER as a filter, for comparing with Transformers.
 *
 * A line of input that is a JSON string gives a JSON array of its ids. A line [string, byte offset] gives the number of
 * tokens that end at or before the offset. */
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "text/tokenizer.h"

static const Json *parse_file(Arena *arena, const char *folder, const char *name, Error *error)
{
    Path path;
    return path_format(&path, error, "%s/%s", folder, name) ? json_parse_file(arena, path.text, error) : NULL;
}

static bool compile_folder(const char *folder, Buffer *tables, Error *error)
{
    Arena arena = {0};
    const Json *definition = parse_file(&arena, folder, "tokenizer.json", error);
    const Json *config = definition ? parse_file(&arena, folder, "tokenizer_config.json", error) : NULL;
    bool compiled = config && tokenizer_compile(definition, config, tables, error);
    arena_free(&arena);
    return compiled;
}

static bool print_ids(const Tokenizer *tokenizer, Text text, Error *error)
{
    TokenList tokens = {0};
    bool encoded = tokenizer_encode(tokenizer, text, &tokens, error);
    if (encoded) {
        putchar('[');
        for (size_t i = 0; i < tokens.count; i++)
            printf("%s%u", i ? "," : "", tokens.ids[i]);
        puts("]");
    }
    token_list_free(&tokens);
    return encoded;
}

static bool print_answer(const Tokenizer *tokenizer, const Json *query, Error *error)
{
    if (query->kind == JSON_STRING)
        return print_ids(tokenizer, json_text(query), error);
    uint64_t offset = 0;
    if (query->kind != JSON_ARRAY || query->count != 2 || query->items[0].kind != JSON_STRING ||
        !json_to_uint64(&query->items[1], &offset))
        return fail(error, DECISOR_ERROR_ARGUMENT, "expected a string or [string, byte offset]");
    size_t count = 0;
    if (!tokenizer_count_before(tokenizer, json_text(&query->items[0]), (LiteralSpan){0}, (size_t)offset, &count,
                                error))
        return false;
    printf("%zu\n", count);
    return true;
}

static bool answer_lines(const Tokenizer *tokenizer, Error *error)
{
    char *line = NULL;
    size_t capacity = 0;
    bool answered = true;
    for (ssize_t length; answered && (length = getline(&line, &capacity, stdin)) > 0;) {
        Arena arena = {0};
        const Json *query = json_parse(&arena, (Text){line, (size_t)length}, DECISOR_ERROR_ARGUMENT, error);
        answered = query && print_answer(tokenizer, query, error);
        arena_free(&arena);
    }
    free(line);
    return answered;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        (void)fputs("usage: encode FOLDER < LINES\n", stderr);
        return 2;
    }
    Buffer tables = {0};
    Tokenizer tokenizer;
    Error error;
    bool done = compile_folder(argv[1], &tables, &error) && tokenizer_open(&tokenizer, buffer_text(&tables), &error) &&
                answer_lines(&tokenizer, &error);
    if (!done)
        (void)fprintf(stderr, "encode: %s\n", error.message);
    buffer_free(&tables);
    return done ? 0 : 1;
}
