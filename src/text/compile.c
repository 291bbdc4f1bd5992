/* tokenizer.json and tokenizer_config.json -> tables.
 *
 * Transformers builds Qwen2Tokenizer and GPT2Tokenizer from the vocabulary and the merges alone. The file's normalizer,
 * pre-tokenizer and BPE options (dropout, ignore_merges, unk_token and so on) have no effect there, so they are not
 * read here. Llama 3 names the generic class, which runs the file as written; so there all of it is checked. */
#include "text/added_list.h"
#include "text/split.h"
#include "text/whole_words.h"

typedef struct {
    Arena arena;
    TextMap vocabulary;
    Buffer joined; /* the two halves of a merge */
    TokenizerTables header;
} Compiler;

static bool read_class(const Json *config, TokenizerTables *header, Error *error)
{
    static const struct {
        const char *name;
        TokenizerClass tokenizer_class;
    } classes[] = {{"Qwen2Tokenizer", TOKENIZER_QWEN2},       {"Qwen2TokenizerFast", TOKENIZER_QWEN2},
                   {"GPT2Tokenizer", TOKENIZER_GPT2},         {"GPT2TokenizerFast", TOKENIZER_GPT2},
                   {"PreTrainedTokenizer", TOKENIZER_LLAMA3}, {"PreTrainedTokenizerFast", TOKENIZER_LLAMA3},
                   {"TokenizersBackend", TOKENIZER_LLAMA3}};
    const Json *name = json_get(config, "tokenizer_class");
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        header->tokenizer_class = classes[i].tokenizer_class;
        if (json_is_string(name, classes[i].name))
            return true;
    }
    return fail(
        error, DECISOR_ERROR_MODEL,
        "tokenizer_class is %s; only Qwen2Tokenizer, GPT2Tokenizer and Llama 3's PreTrainedTokenizerFast are supported",
        json_string(name) ? json_string(name)
        : name            ? json_kind_name(name)
                          : "missing");
}

/* Each of these changes the ids, or where Transformers takes the tokenizer from. */
static bool check_settings(const Json *config, Error *error)
{
    static const char *const unsupported[] = {"add_prefix_space",  "split_special_tokens",
                                              "fix_mistral_regex", "fast_tokenizer_files",
                                              "gguf_file",         "init_inputs"};
    for (size_t i = 0; i < COUNT_OF(unsupported); i++)
        if (!json_is_falsy(json_get(config, unsupported[i])))
            return fail(error, DECISOR_ERROR_MODEL, "%s is set, which is not supported", unsupported[i]);
    return true;
}

static bool check_model(const Json *model, Error *error)
{
    const Json *type = json_get(model, "type"), *vocabulary = json_get(model, "vocab");
    const Json *merges = json_get(model, "merges");
    if (!json_is_missing(type) && !json_is_string(type, "BPE"))
        return fail(error, DECISOR_ERROR_MODEL, "model.type is %s; only BPE is supported",
                    json_string(type) ? json_string(type) : json_kind_name(type));
    if (!json_is(vocabulary, JSON_OBJECT))
        return fail(error, DECISOR_ERROR_MODEL, "model.vocab is %s; expected an object", json_kind_name(vocabulary));
    if (!json_is(merges, JSON_ARRAY))
        return fail(error, DECISOR_ERROR_MODEL, "model.merges is %s; expected an array", json_kind_name(merges));
    if (merges->count > TOKEN_ID_LIMIT)
        return fail(error, DECISOR_ERROR_MODEL, "model.merges has %zu entries, over the limit of %d", merges->count,
                    TOKEN_ID_LIMIT);
    return true;
}

static bool splits_as_llama3(const Json *pre_tokenizer)
{
    const Json *steps = json_get(pre_tokenizer, "pretokenizers");
    if (!json_is_string(json_get(pre_tokenizer, "type"), "Sequence") || !json_is(steps, JSON_ARRAY) ||
        steps->count != 2)
        return false;
    const Json *split = &steps->items[0], *to_bytes = &steps->items[1];
    return json_is_string(json_get(split, "type"), "Split") &&
           json_is_string(json_get(json_get(split, "pattern"), "Regex"), LLAMA3_PATTERN) &&
           json_is_string(json_get(split, "behavior"), "Isolated") && json_is_falsy(json_get(split, "invert")) &&
           json_is_string(json_get(to_bytes, "type"), "ByteLevel") &&
           json_is(json_get(to_bytes, "add_prefix_space"), JSON_FALSE) &&
           json_is(json_get(to_bytes, "use_regex"), JSON_FALSE);
}

static bool check_llama3(const Json *definition, Error *error)
{
    static const char *const unsupported[] = {"dropout", "unk_token", "continuing_subword_prefix", "end_of_word_suffix",
                                              "byte_fallback"};
    if (!json_is_missing(json_get(definition, "normalizer")))
        return fail(error, DECISOR_ERROR_MODEL, "a normalizer is not supported with this tokenizer_class");
    if (!splits_as_llama3(json_get(definition, "pre_tokenizer")))
        return fail(error, DECISOR_ERROR_MODEL, "only Llama 3's pre_tokenizer is supported with this tokenizer_class");
    for (size_t i = 0; i < COUNT_OF(unsupported); i++)
        if (!json_is_falsy(json_get(json_get(definition, "model"), unsupported[i])))
            return fail(error, DECISOR_ERROR_MODEL, "model.%s is set, which is not supported", unsupported[i]);
    return true;
}

static void note_id(TokenizerTables *header, uint32_t id)
{
    if (id >= header->id_limit)
        header->id_limit = id + 1;
}

static bool read_vocabulary(Compiler *compiler, const Json *vocabulary, Error *error)
{
    if (!text_map_create(&compiler->vocabulary, &compiler->arena, vocabulary->count, error))
        return false;
    for (size_t i = 0; i < vocabulary->count; i++) {
        const JsonMember *token = &vocabulary->members[i];
        uint64_t id = 0;
        if (!json_to_uint64(&token->value, &id) || id >= TOKEN_ID_LIMIT)
            return fail(error, DECISOR_ERROR_MODEL, "\"%.*s\" needs an id from 0 to %d", quoted_length(token->key),
                        token->key.data, TOKEN_ID_LIMIT - 1);
        if (!text_map_set(&compiler->vocabulary, token->key, (uint32_t)id, error))
            return false;
        note_id(&compiler->header, (uint32_t)id);
    }
    return true;
}

static void find_byte_ids(Compiler *compiler)
{
    uint32_t code_points[256];
    byte_spellings(code_points);
    for (uint32_t byte = 0; byte < 256; byte++) {
        char spelling[4];
        size_t length = utf8_encode(code_points[byte], spelling);
        compiler->header.byte_ids[byte] = NO_TOKEN;
        text_map_get(&compiler->vocabulary, (Text){spelling, length}, &compiler->header.byte_ids[byte]);
    }
}

/* A merge is ["left", "right"] or "left right". */
static bool split_merge(const Json *entry, Text *left, Text *right)
{
    if (entry->kind == JSON_ARRAY && entry->count == 2) {
        *left = json_text(&entry->items[0]);
        *right = json_text(&entry->items[1]);
        return entry->items[0].kind == JSON_STRING && entry->items[1].kind == JSON_STRING;
    }
    const char *space = entry->kind == JSON_STRING ? memchr(entry->text, ' ', entry->count) : NULL;
    if (!space)
        return false;
    *left = (Text){entry->text, (size_t)(space - entry->text)};
    *right = (Text){space + 1, entry->count - left->length - 1};
    return !memchr(right->data, ' ', right->length);
}

static bool find_id(const Compiler *compiler, Text token, uint32_t *id, Error *error)
{
    return text_map_get(&compiler->vocabulary, token, id) ||
           fail(error, DECISOR_ERROR_MODEL, "\"%.*s\" is not in model.vocab", quoted_length(token), token.data);
}

/* A pair that is listed twice keeps its later rank, as in the reference. */
static bool insert_merge(Compiler *compiler, Merge *slots, const Json *entry, uint32_t rank, Error *error)
{
    Text left, right;
    if (!split_merge(entry, &left, &right))
        return fail(error, DECISOR_ERROR_MODEL, "expected two strings, or one with a single space");
    Buffer *joined = &compiler->joined;
    buffer_truncate(joined, 0);
    buffer_append_text(joined, left);
    buffer_append_text(joined, right);
    Merge merge = {.rank = rank};
    if (!buffer_check(joined, error) || !find_id(compiler, left, &merge.left, error) ||
        !find_id(compiler, right, &merge.right, error) || !find_id(compiler, buffer_text(joined), &merge.merged, error))
        return false;
    size_t slot = merge_slot(slots, compiler->header.merge_slots, merge.left, merge.right);
    if (slot == compiler->header.merge_slots)
        return fail(error, DECISOR_ERROR_MODEL, "over %d merges collide in the hash table", HASH_MAX_PROBES);
    slots[slot] = merge;
    return true;
}

static bool write_merges(Compiler *compiler, const Json *merges, Buffer *tables, Error *error)
{
    compiler->header.merge_slots = (uint32_t)(2 * merges->count + 1);
    size_t bytes = compiler->header.merge_slots * sizeof(Merge);
    Merge *slots = buffer_extend(tables, bytes);
    if (!slots)
        return fail_memory(error);
    memset(slots, 0, bytes);
    for (size_t i = 0; i < merges->count; i++)
        if (!insert_merge(compiler, slots, &merges->items[i], (uint32_t)i + 1, error))
            return fail_within(error, "tokenizer.json: model.merges[%zu]", i);
    return true;
}

/* The merges must be in `tables`. */
static bool list_words(Compiler *compiler, const Json *model, Buffer *tables, WholeWordList *words, Error *error)
{
    *words = (WholeWordList){0};
    if (compiler->header.tokenizer_class != TOKENIZER_LLAMA3 || json_is_falsy(json_get(model, "ignore_merges")))
        return true;
    memcpy(tables->data, &compiler->header, sizeof compiler->header);
    return whole_words_list(words, &compiler->arena, json_get(model, "vocab"), (const TokenizerTables *)tables->data,
                            error);
}

static void write_token(TokenizerTables *header, Text text, uint32_t id, Buffer *tables)
{
    SpelledToken token = {header->text_bytes, (uint32_t)text.length, id};
    buffer_append(tables, &token, sizeof token);
    header->text_bytes += token.text_length;
    note_id(header, id);
}

static void write_spelled(TokenizerTables *header, const AddedList *added, const WholeWordList *words, Buffer *tables)
{
    header->word_count = (uint32_t)words->count;
    header->added_count = (uint32_t)added->count;
    for (uint32_t i = 0; i < header->added_count; i++) {
        const AddedEntry *entry = &added->entries[i];
        write_token(header, entry->content, entry->id, tables);
        uint8_t first = (uint8_t)entry->content.data[0];
        if (header->added_ranges[entry->stage][first].end == 0)
            header->added_ranges[entry->stage][first].start = i;
        header->added_ranges[entry->stage][first].end = i + 1;
    }
    for (size_t i = 0; i < words->count; i++)
        write_token(header, words->words[i].bytes, words->words[i].id, tables);
    for (size_t i = 0; i < added->count; i++)
        buffer_append_text(tables, added->entries[i].content);
    for (size_t i = 0; i < words->count; i++)
        buffer_append_text(tables, words->words[i].bytes);
}

static bool compile(Compiler *compiler, const Json *definition, const Json *config, Buffer *tables, Error *error)
{
    TokenizerTables *header = &compiler->header;
    const Json *model = json_get(definition, "model");
    if (!read_class(config, header, error) || !check_settings(config, error))
        return fail_within(error, "tokenizer_config.json");
    if (!check_model(model, error) || (header->tokenizer_class == TOKENIZER_LLAMA3 && !check_llama3(definition, error)))
        return fail_within(error, "tokenizer.json");
    if (!read_vocabulary(compiler, json_get(model, "vocab"), error))
        return fail_within(error, "tokenizer.json: model.vocab");
    find_byte_ids(compiler);

    AddedList added;
    if (!added_list_read(&added, &compiler->arena, definition, config, (TokenizerClass)header->tokenizer_class,
                         &compiler->vocabulary, error))
        return false;
    buffer_extend(tables, sizeof *header);
    WholeWordList words;
    if (!write_merges(compiler, json_get(model, "merges"), tables, error) ||
        !list_words(compiler, model, tables, &words, error))
        return false;
    write_spelled(header, &added, &words, tables);
    if (!buffer_check(tables, error))
        return false;
    memcpy(tables->data, header, sizeof *header);
    return true;
}

bool tokenizer_compile(const Json *definition, const Json *config, Buffer *tables, Error *error)
{
    Compiler compiler = {.header = {.magic = TABLES_MAGIC, .version = TOKENIZER_TABLES_VERSION}};
    bool compiled = compile(&compiler, definition, config, tables, error);
    if (!compiled)
        buffer_free(tables);
    arena_free(&compiler.arena);
    buffer_free(&compiler.joined);
    return compiled;
}
