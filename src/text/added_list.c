/* Transformers adds tokens in this order:
 *
 *  0. for Llama 3's class, `added_tokens` of tokenizer.json, as they are listed;
 *  1. `added_tokens_decoder` of tokenizer_config.json, by id; only without it, `added_tokens` of tokenizer.json;
 *  2. the special tokens that have a name, such as `eos_token` or `image_token`;
 *  3. the list of extra special tokens.
 *
 * The ids in the files decide only that order. A token that is in the vocabulary keeps its id there, and the others are
 * numbered on from the vocabulary's size. */
#include "text/added_list.h"

#include <stdlib.h>

#include "text/nfc.h"

typedef struct {
    AddedList *list;
    TextMap positions; /* content -> place in the list */
    const TextMap *vocabulary;
    uint32_t next_id;
} AddedCollector;

typedef struct {
    uint64_t id;
    const Json *token;
    size_t position;
} Declared;

/* Special tokens by name, in the order in which the names first came. */
typedef struct {
    Json *tokens;
    TextMap positions;
} NamedTokens;

static const char *const standard_names[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                             "pad_token", "cls_token", "mask_token"};

static size_t size_if(const Json *value, JsonKind kind)
{
    return value && value->kind == kind ? value->count : 0;
}

/* A token is its text, or an object with `content` and flags. */
static bool read_entry(const Json *token, bool is_special, AddedEntry *entry, Error *error)
{
    static const char *const unsupported_flags[] = {"lstrip", "rstrip", "single_word"};
    bool is_plain = json_is(token, JSON_STRING);
    const Json *content = is_plain ? token : json_get(token, "content");
    if (!json_is(content, JSON_STRING))
        return fail(error, DECISOR_ERROR_MODEL, "a token is %s; expected a string, or an object with \"content\"",
                    json_kind_name(token));
    const Json *normalized = json_get(token, "normalized");
    is_special = is_special || is_plain || !json_is_falsy(json_get(token, "special"));
    bool is_normalized = normalized ? !json_is_falsy(normalized) : !is_special;
    *entry = (AddedEntry){.content = json_text(content), .stage = is_normalized ? ADDED_NORMALIZED : ADDED_RAW};
    for (size_t i = 0; i < COUNT_OF(unsupported_flags); i++)
        if (!json_is_falsy(json_get(token, unsupported_flags[i])))
            entry->unsupported = unsupported_flags[i];
    return true;
}

/* A token that is already there keeps its id, and takes the new flags if `replace` is set. */
static bool collect(AddedCollector *collector, AddedEntry entry, bool replace, Error *error)
{
    AddedList *list = collector->list;
    uint32_t position = 0;
    if (entry.content.length == 0)
        return true;
    if (text_map_get(&collector->positions, entry.content, &position)) {
        entry.id = list->entries[position].id;
        if (replace)
            list->entries[position] = entry;
        return true;
    }
    if (!text_map_get(collector->vocabulary, entry.content, &entry.id))
        entry.id = collector->next_id++;
    list->entries[list->count] = entry;
    return text_map_set(&collector->positions, entry.content, (uint32_t)list->count++, error);
}

static int compare_declared(const void *left, const void *right)
{
    const Declared *one = left, *other = right;
    if (one->id != other->id)
        return one->id < other->id ? -1 : 1;
    return (one->position > other->position) - (one->position < other->position);
}

static bool read_declared(const Json *source, size_t position, Declared *declared, Error *error)
{
    bool is_array = source->kind == JSON_ARRAY;
    declared->token = is_array ? &source->items[position] : &source->members[position].value;
    declared->position = position;
    bool has_id = false;
    if (is_array) {
        has_id = json_to_uint64(json_get(declared->token, "id"), &declared->id);
    } else {
        Text key = source->members[position].key;
        has_id = key.length > 0 && strspn(key.data, "0123456789") == key.length;
        declared->id = strtoull(key.data, NULL, 10);
    }
    if (!has_id || declared->id >= TOKEN_ID_LIMIT)
        return fail(error, DECISOR_ERROR_MODEL, "entry %zu needs an id from 0 to %d", position, TOKEN_ID_LIMIT - 1);
    return true;
}

/* `source` is an array of tokens that hold their ids, or an object with ids as keys. */
static bool collect_declared(AddedCollector *collector, Arena *arena, const Json *source, JsonKind kind, Error *error)
{
    if (!source)
        return true;
    if (source->kind != kind)
        return fail(error, DECISOR_ERROR_MODEL, "expected %s, found %s", kind == JSON_ARRAY ? "an array" : "an object",
                    json_kind_name(source));
    Declared *declared = arena_array(arena, Declared, source->count);
    if (!declared)
        return fail_memory(error);
    for (size_t i = 0; i < source->count; i++)
        if (!read_declared(source, i, &declared[i], error))
            return false;
    qsort(declared, source->count, sizeof *declared, compare_declared);
    for (size_t i = 0; i < source->count; i++) {
        AddedEntry entry;
        if (i + 1 < source->count && declared[i + 1].id == declared[i].id)
            continue;
        if (!read_entry(declared[i].token, false, &entry, error) || !collect(collector, entry, true, error))
            return false;
    }
    return true;
}

static bool collect_listed(AddedCollector *collector, const Json *source, Error *error)
{
    if (source && source->kind != JSON_ARRAY)
        return fail(error, DECISOR_ERROR_MODEL, "expected an array, found %s", json_kind_name(source));
    AddedEntry entry;
    for (size_t i = 0; source && i < source->count; i++)
        if (!read_entry(&source->items[i], false, &entry, error) || !collect(collector, entry, true, error))
            return false;
    return true;
}

static bool name_token(NamedTokens *named, Text name, Json token, Error *error)
{
    uint32_t position = named->positions.count;
    text_map_get(&named->positions, name, &position);
    named->tokens[position] = token;
    return text_map_set(&named->positions, name, position, error);
}

static bool name_standard_tokens(NamedTokens *named, const Json *config, TokenizerClass tokenizer_class, Error *error)
{
    static const char end_of_text[] = "<|endoftext|>";
    for (size_t i = 0; i < COUNT_OF(standard_names); i++) {
        Text name = text_of(standard_names[i]);
        Json token = {.kind = JSON_NULL};
        if (json_get_text(config, name))
            token = *json_get_text(config, name);
        else if (tokenizer_class != TOKENIZER_LLAMA3 &&
                 (text_is(name, "eos_token") || text_is(name, "unk_token") ||
                  text_is(name, tokenizer_class == TOKENIZER_QWEN2 ? "pad_token" : "bos_token")))
            token = (Json){.kind = JSON_STRING, .count = sizeof end_of_text - 1, .text = end_of_text};
        if (!name_token(named, name, token, error))
            return false;
    }
    return true;
}

/* Whether a setting names a token that is particular to the model, written as `kind`. */
static bool is_model_token(const JsonMember *setting, JsonKind kind)
{
    size_t suffix = strlen("_token");
    Text key = setting->key;
    if (setting->value.kind != kind || key.length < suffix ||
        !text_is((Text){key.data + key.length - suffix, suffix}, "_token"))
        return false;
    for (size_t i = 0; i < COUNT_OF(standard_names); i++)
        if (text_is(key, standard_names[i]))
            return false;
    return kind == JSON_STRING || json_is_string(json_get(&setting->value, "__type"), "AddedToken");
}

static bool name_model_tokens(NamedTokens *named, const Json *config, const Json *extra, Error *error)
{
    static const JsonKind kinds[] = {JSON_OBJECT, JSON_STRING};
    bool has_strings = false;
    for (size_t k = 0; k < COUNT_OF(kinds); k++) {
        for (size_t i = 0; i < config->count; i++) {
            const JsonMember *setting = &config->members[i];
            if (!is_model_token(setting, kinds[k]))
                continue;
            has_strings = kinds[k] == JSON_STRING;
            if (!name_token(named, setting->key, setting->value, error))
                return false;
        }
    }
    /* The saved copy of these names counts only when there is nothing to rebuild it from. */
    if (!has_strings && size_if(extra, JSON_OBJECT) == 0)
        extra = json_get(config, "model_specific_special_tokens");
    for (size_t i = 0; i < size_if(extra, JSON_OBJECT); i++)
        if (!name_token(named, extra->members[i].key, extra->members[i].value, error))
            return false;
    return true;
}

static bool collect_special(AddedCollector *collector, const Json *token, bool is_named, TokenizerClass tokenizer_class,
                            Error *error)
{
    AddedEntry entry;
    if (json_is_missing(token))
        return true;
    if (!read_entry(token, is_named, &entry, error))
        return false;
    /* Qwen2Tokenizer ends by adding its special tokens again, without their flags. */
    if (tokenizer_class == TOKENIZER_QWEN2)
        return collect(collector, (AddedEntry){.content = entry.content, .stage = ADDED_RAW}, true, error);
    return collect(collector, entry, false, error);
}

static const Json *extra_tokens(const Json *config)
{
    const Json *extra = json_get(config, "extra_special_tokens");
    return extra ? extra : json_get(config, "additional_special_tokens");
}

static size_t most_special_tokens(const Json *config)
{
    const Json *extra = extra_tokens(config);
    return COUNT_OF(standard_names) + config->count + size_if(extra, JSON_OBJECT) + size_if(extra, JSON_ARRAY) +
           size_if(json_get(config, "model_specific_special_tokens"), JSON_OBJECT);
}

static bool collect_specials(AddedCollector *collector, Arena *arena, const Json *config,
                             TokenizerClass tokenizer_class, Error *error)
{
    const Json *extra = extra_tokens(config);
    if (!json_is_missing(extra) && !json_is(extra, JSON_ARRAY) && !json_is(extra, JSON_OBJECT))
        return fail(error, DECISOR_ERROR_MODEL, "the extra ones are %s; expected an array", json_kind_name(extra));
    size_t capacity = most_special_tokens(config);
    NamedTokens named = {.tokens = arena_array(arena, Json, capacity)};
    if (!named.tokens)
        return fail_memory(error);
    if (!text_map_create(&named.positions, arena, capacity, error) ||
        !name_standard_tokens(&named, config, tokenizer_class, error) ||
        !name_model_tokens(&named, config, extra, error))
        return false;
    for (size_t i = 0; i < named.positions.count; i++)
        if (!collect_special(collector, &named.tokens[i], true, tokenizer_class, error))
            return false;
    for (size_t i = 0; i < size_if(extra, JSON_ARRAY); i++)
        if (!collect_special(collector, &extra->items[i], false, tokenizer_class, error))
            return false;
    return true;
}

static bool check_entry(const AddedEntry *entry, TokenizerClass tokenizer_class, Error *error)
{
    if (entry->id >= TOKEN_ID_LIMIT)
        return fail(error, DECISOR_ERROR_MODEL, "its id is over the limit of %d", TOKEN_ID_LIMIT - 1);
    if (entry->content.length > ADDED_TOKEN_MAX_BYTES)
        return fail(error, DECISOR_ERROR_MODEL, "%zu bytes, over the limit of %d", entry->content.length,
                    ADDED_TOKEN_MAX_BYTES);
    if (entry->unsupported)
        return fail(error, DECISOR_ERROR_MODEL, "\"%s\" is not supported", entry->unsupported);
    if (entry->stage == ADDED_RAW || tokenizer_class != TOKENIZER_QWEN2)
        return true;

    Normalizer normalizer = {0};
    Text normal = entry->content;
    size_t offset = 0;
    bool sound = nfc_normalize(&normalizer, &normal, &offset, error);
    if (sound && text_compare(normal, entry->content) != 0)
        sound = fail(error, DECISOR_ERROR_MODEL, "\"normalized\" is supported only for content that is in NFC");
    normalizer_free(&normalizer);
    return sound;
}

static int compare_entries(const void *left, const void *right)
{
    const AddedEntry *one = left, *other = right;
    if (one->stage != other->stage)
        return one->stage < other->stage ? -1 : 1;
    return text_compare(one->content, other->content);
}

bool added_list_read(AddedList *list, Arena *arena, const Json *definition, const Json *config,
                     TokenizerClass tokenizer_class, const TextMap *vocabulary, Error *error)
{
    const Json *decoder = json_get(config, "added_tokens_decoder");
    const Json *declared = decoder ? decoder : json_get(definition, "added_tokens");
    JsonKind kind = decoder ? JSON_OBJECT : JSON_ARRAY;
    const Json *listed = tokenizer_class == TOKENIZER_LLAMA3 ? json_get(definition, "added_tokens") : NULL;
    size_t capacity = size_if(listed, JSON_ARRAY) + size_if(declared, kind) + most_special_tokens(config);
    *list = (AddedList){.entries = arena_array(arena, AddedEntry, capacity)};
    if (!list->entries)
        return fail_memory(error);

    AddedCollector collector = {.list = list, .vocabulary = vocabulary, .next_id = vocabulary->count};
    if (!text_map_create(&collector.positions, arena, capacity, error) || !collect_listed(&collector, listed, error))
        return fail_within(error, "tokenizer.json: added_tokens");
    if (!collect_declared(&collector, arena, declared, kind, error))
        return fail_within(error, "%s",
                           decoder ? "tokenizer_config.json: added_tokens_decoder" : "tokenizer.json: added_tokens");
    if (!collect_specials(&collector, arena, config, tokenizer_class, error))
        return fail_within(error, "tokenizer_config.json: special tokens");
    for (size_t i = 0; i < list->count; i++)
        if (!check_entry(&list->entries[i], tokenizer_class, error))
            return fail_within(error, "the tokenizer's added token %u, \"%.*s\"", list->entries[i].id,
                               quoted_length(list->entries[i].content), list->entries[i].content.data);
    qsort(list->entries, list->count, sizeof *list->entries, compare_entries);
    return true;
}
