/* The patterns that cut text into the pieces within which BPE merges. Each function gives the end of the piece that
 * begins at `start`, which is inside the text; a piece is never empty. */
#ifndef DECISOR_TEXT_SPLIT_H
#define DECISOR_TEXT_SPLIT_H

#include "base/buffer.h"

/* (?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+ */
size_t split_qwen2(Text text, size_t start);

/* Qwen2's, with up to three digits in a piece. A tokenizer.json must hold this very text. */
#define LLAMA3_PATTERN                                                                                       \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}{1,3}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|" \
    "\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
size_t split_llama3(Text text, size_t start);

/* 's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+ */
size_t split_gpt2(Text text, size_t start);

#endif
