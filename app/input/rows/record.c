#include "input/rows/record.h"

#include <csv.h>

#include "input/rows/names.h"

enum { MAX_RECORD_LINES = 100000, NOT_IN_UTF8 = 0xFF };

const char unclosed_quote[] = "a quoted cell is not closed properly; double any quote inside it";

typedef struct {
    Arena *arena;
    Buffer cells;
    bool has_ended, has_bare_quote;
} RecordParser;

static void cell_add(void *bytes, size_t length, void *context)
{
    RecordParser *parse = context;
    const char *copy = arena_copy(parse->arena, (Text){bytes, length});
    if (copy && !parse->has_ended)
        buffer_append(&parse->cells, &(Text){copy, length}, sizeof(Text));
}

static void record_end(int terminator, void *context)
{
    (void)terminator;
    ((RecordParser *)context)->has_ended = true;
}

/* Strictly, but for a quote inside a cell that did not start with one, as in 5" disk. */
static bool line_parse(struct csv_parser *parser, Text text, RecordParser *parse)
{
    for (size_t done = 0;; done++) {
        csv_set_opts(parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
        done += csv_parse(parser, text.data + done, text.length - done, cell_add, record_end, parse);
        parse->cells.failed |= done < text.length && csv_error(parser) != CSV_EPARSE;
        if (done == text.length || parser->quoted || parse->cells.failed)
            return done == text.length;
        parse->has_bare_quote = true;
        csv_set_opts(parser, CSV_REPALL_NL);
        csv_parse(parser, text.data + done, 1, cell_add, record_end, parse);
    }
}

bool record_parse(Lines *lines, size_t ahead, CsvDialect dialect, Arena *arena, Record *record, Error *error)
{
    struct csv_parser parser;
    RecordParser parse = {.arena = arena};
    const Line *line = NULL;
    bool ok = true;
    *record = (Record){0};
    csv_init(&parser, 0);
    csv_set_delim(&parser, (unsigned char)dialect.delimiter);
    csv_set_quote(&parser, dialect.quoting == QUOTING_NONE ? NOT_IN_UTF8 : '"');
    csv_set_blk_size(&parser, 1 << 12);
    for (size_t bytes = 0; !parse.has_ended && record->fault != unclosed_quote &&
                           (ok = lines_peek(lines, ahead + record->lines, &line, error));) {
        if (!line) {
            record->fault = csv_fini(&parser, cell_add, record_end, &parse) == 0 ? record->fault : unclosed_quote;
            break;
        }
        bytes += line->text.length;
        record->fault = record->fault ? record->fault : line->fault;
        parse.has_ended = line->fault != NULL;
        if (!line_parse(&parser, buffer_text(&line->text), &parse) || ++record->lines > MAX_RECORD_LINES ||
            bytes > MAX_ROW_BYTES)
            record->fault = unclosed_quote;
    }
    csv_free(&parser);
    record->has_bare_quote = parse.has_bare_quote || record->fault == unclosed_quote;
    record->lines = record->fault == unclosed_quote ? 1 : record->lines;
    record->count = record->fault == unclosed_quote ? 0 : parse.cells.length / sizeof(Text);
    record->cells = arena_array(arena, Text, record->count);
    if (record->cells && record->count > 0)
        memcpy(record->cells, parse.cells.data, parse.cells.length);
    ok = ok && buffer_check(&parse.cells, error) && (!arena->failed || fail_memory(error));
    buffer_free(&parse.cells);
    return ok;
}

size_t record_width(const Record *record)
{
    size_t width = record->count;
    while (width > 0 && text_trimmed(record->cells[width - 1]).length == 0)
        width--;
    return width;
}

size_t record_find(const Record *record, Text name)
{
    size_t index = 0;
    while (index < record->count && !names_match(record->cells[index], name))
        index++;
    return index;
}

bool records_match(const Record *left, const Record *right)
{
    size_t width = record_width(left);
    for (size_t i = 0; i < width; i++)
        if (i == right->count || !names_match(left->cells[i], right->cells[i]))
            return false;
    return width == record_width(right);
}
