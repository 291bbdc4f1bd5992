/* Tables may come from a damaged cache file, so whatever is used as an index or given out as an id is checked. The
 * merges alone are checked as they are used: reading them all here would page in megabytes at every start. */
#include "text/tables.h"

static bool header_is_sound(const TokenizerTables *tables, size_t size)
{
    uint64_t expected = sizeof *tables + (uint64_t)tables->merge_slots * sizeof(Merge) +
                        ((uint64_t)tables->added_count + tables->word_count) * sizeof(SpelledToken) +
                        tables->text_bytes;
    return tables->magic == TABLES_MAGIC && tables->version == TOKENIZER_TABLES_VERSION && size == expected &&
           tables->tokenizer_class < TOKENIZER_CLASS_COUNT && tables->id_limit <= TOKEN_ID_LIMIT &&
           tables->merge_slots > 0;
}

static bool byte_entries_are_sound(const TokenizerTables *tables)
{
    for (size_t byte = 0; byte < 256; byte++) {
        if (tables->byte_ids[byte] >= tables->id_limit && tables->byte_ids[byte] != NO_TOKEN)
            return false;
        for (size_t stage = 0; stage < ADDED_STAGE_COUNT; stage++)
            if (tables->added_ranges[stage][byte].end > tables->added_count)
                return false;
    }
    return true;
}

static bool spelled_tokens_are_sound(const TokenizerTables *tables)
{
    for (size_t i = 0; i < (size_t)tables->added_count + tables->word_count; i++) {
        SpelledToken token = tables_added(tables)[i];
        if (token.id >= tables->id_limit || token.text_length == 0 ||
            (i < tables->added_count && token.text_length > ADDED_TOKEN_MAX_BYTES) ||
            (uint64_t)token.text_start + token.text_length > tables->text_bytes)
            return false;
    }
    return true;
}

bool tokenizer_open(Tokenizer *tokenizer, Text tables, Error *error)
{
    if ((uintptr_t)tables.data % 8 != 0)
        return fail(error, DECISOR_ERROR_MODEL, "the tokenizer's tables are not aligned to 8 bytes");
    const TokenizerTables *header = (const TokenizerTables *)tables.data;
    if (tables.length < sizeof *header || !header_is_sound(header, tables.length) || !byte_entries_are_sound(header) ||
        !spelled_tokens_are_sound(header))
        return fail(error, DECISOR_ERROR_MODEL, "the tokenizer's tables are damaged, or from another version");
    tokenizer->tables = header;
    return true;
}

size_t tokenizer_id_limit(const Tokenizer *tokenizer)
{
    return tokenizer->tables->id_limit;
}
