/* Byte-level BPE, giving the ids of Transformers' Qwen2Tokenizer and GPT2Tokenizer, and of Llama 3's tokenizer.
 *
 * Reading tokenizer.json is slow next to a short request, so it is compiled into one block of tables that holds no
 * pointers. The block can be kept in a file and used from a mapping. */
#ifndef DECISOR_TEXT_TOKENIZER_H
#define DECISOR_TEXT_TOKENIZER_H

#include "base/json.h"

/* Raise it when the tables' layout or meaning changes: it is part of the key under which they are kept. */
enum { TOKENIZER_TABLES_VERSION = 2 };

/* Read-only once opened, so any number of threads may encode with it. */
typedef struct {
    const struct TokenizerTables *tables;
} Tokenizer;

/* Starts zeroed. */
typedef struct {
    uint32_t *ids;
    size_t count;
    size_t capacity;
} TokenList;

/* Builds the tables from tokenizer.json and tokenizer_config.json, into the empty buffer `tables`. */
bool tokenizer_compile(const Json *definition, const Json *config, Buffer *tables, Error *error);

/* Uses tables that tokenizer_compile() made. They must be aligned to 8 bytes and outlive the tokenizer. */
bool tokenizer_open(Tokenizer *tokenizer, Text tables, Error *error);

/* One more than the largest id. */
size_t tokenizer_id_limit(const Tokenizer *tokenizer);

/* Appends the ids of `text`, which is well-formed UTF-8. Adds no BOS or EOS. */
bool tokenizer_encode(const Tokenizer *tokenizer, Text text, TokenList *tokens, Error *error);

/* Bytes of a prompt that are users' text. No added token is found in them, or reaching into them. */
typedef struct {
    size_t start, end;
} LiteralSpan;

bool tokenizer_encode_prompt(const Tokenizer *tokenizer, Text text, LiteralSpan literal, TokenList *tokens,
                             Error *error);

/* The number of leading tokens of `text` that end at or before its byte `offset`, as Transformers' offsets give it.
 * A token's trailing spaces count as part of it, whatever a post-processor's `trim_offsets` says. */
bool tokenizer_count_before(const Tokenizer *tokenizer, Text text, LiteralSpan literal, size_t offset, size_t *count,
                            Error *error);

bool token_list_append(TokenList *tokens, const uint32_t *ids, size_t count, Error *error);
void token_list_free(TokenList *tokens);

#endif
