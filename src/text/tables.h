/* The layout of a compiled tokenizer, in the host's byte order:
 *
 *     TokenizerTables | Merge[merge_slots] | SpelledToken[added_count] | SpelledToken[word_count] | their text
 *
 * Encoding needs the spelling of only the added tokens and the whole words (see whole_words.h), so the rest of the
 * vocabulary is reduced to the ids of the bytes and of the merges. */
#ifndef DECISOR_TEXT_TABLES_H
#define DECISOR_TEXT_TABLES_H

#include "text/tokenizer.h"

enum {
    TABLES_MAGIC = 0x6B6F5444,
    TOKEN_ID_LIMIT = 1 << 24,
    NO_TOKEN = TOKEN_ID_LIMIT,
    ADDED_TOKEN_MAX_BYTES = 256, /* bounds the work at each byte of the text */
    HASH_MAX_PROBES = 512        /* half-full tables need under a hundred, unless keys were chosen to collide */
};

typedef enum { TOKENIZER_QWEN2, TOKENIZER_GPT2, TOKENIZER_LLAMA3, TOKENIZER_CLASS_COUNT } TokenizerClass;

/* Added tokens are cut from the raw text; those flagged `normalized` afterwards, from what is left, after NFC. */
typedef enum { ADDED_RAW, ADDED_NORMALIZED, ADDED_STAGE_COUNT } AddedStage;

typedef struct TokenizerTables {
    uint32_t magic;
    uint32_t version;
    uint32_t tokenizer_class;
    uint32_t id_limit;
    uint32_t merge_slots;
    uint32_t added_count;
    uint32_t word_count;
    uint32_t text_bytes;
    uint32_t byte_ids[256]; /* NO_TOKEN for a byte that the vocabulary lacks */
    struct {
        uint32_t start, end;
    } added_ranges[ADDED_STAGE_COUNT][256]; /* the added tokens that begin with each byte */
} TokenizerTables;

/* A slot of a hash table with linear probing. */
typedef struct {
    uint32_t left, right;
    uint32_t rank; /* from 1; 0 in an empty slot */
    uint32_t merged;
} Merge;

/* Added tokens are sorted by stage, then by text; whole words by text. */
typedef struct {
    uint32_t text_start, text_length;
    uint32_t id;
} SpelledToken;

static inline const Merge *tables_merges(const TokenizerTables *tables)
{
    return (const Merge *)(tables + 1);
}

static inline const SpelledToken *tables_added(const TokenizerTables *tables)
{
    return (const SpelledToken *)(tables_merges(tables) + tables->merge_slots);
}

static inline const SpelledToken *tables_words(const TokenizerTables *tables)
{
    return tables_added(tables) + tables->added_count;
}

static inline const char *tables_text(const TokenizerTables *tables)
{
    return (const char *)(tables_words(tables) + tables->word_count);
}

/* Where the search for a key begins. */
static inline size_t hash_slot(uint64_t key, uint32_t slot_count)
{
    key *= UINT64_C(0x9E3779B97F4A7C15);
    key = (key ^ key >> 32) * UINT64_C(0x9E3779B97F4A7C15);
    return (size_t)((key >> 32) * slot_count >> 32);
}

/* The slot that holds the pair, or the empty one where it belongs; `slot_count` when the search gives up. */
static inline size_t merge_slot(const Merge *merges, uint32_t slot_count, uint32_t left, uint32_t right)
{
    size_t slot = hash_slot((uint64_t)left << 32 | right, slot_count);
    for (int probe = 0; probe < HASH_MAX_PROBES; probe++) {
        if (merges[slot].rank == 0 || (merges[slot].left == left && merges[slot].right == right))
            return slot;
        slot = slot + 1 == slot_count ? 0 : slot + 1;
    }
    return slot_count;
}

/* A vocabulary spells these bytes as their own code points, and the others, in order, from U+0100 up. */
static inline bool byte_spells_itself(uint8_t byte)
{
    return (byte >= 33 && byte <= 126) || (byte >= 161 && byte != 173);
}

static inline void byte_spellings(uint32_t code_points[256])
{
    uint32_t stand_in = 0x100;
    for (uint32_t byte = 0; byte < 256; byte++)
        code_points[byte] = byte_spells_itself((uint8_t)byte) ? byte : stand_in++;
}

#endif
