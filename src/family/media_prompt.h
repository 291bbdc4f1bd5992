/* How images and videos stand in a Qwen3.5 prompt: markers and timestamps as text, and a pad token for each row that
 * the vision tower gives. */
#ifndef DECISOR_FAMILY_MEDIA_PROMPT_H
#define DECISOR_FAMILY_MEDIA_PROMPT_H

#include "family/family.h"

/* Sets `reads_media`, if the tokenizer has the markers and pads. */
bool media_prompt_open(Family *family, Error *error);

/* Writes the media with one pad for each unit, and lists the units. Returns the pads that are still to be added. */
size_t media_prompt_write(Buffer *text, const Media *media, size_t count, PromptUnit *units);

size_t media_prompt_count_pads(const Family *family, const TokenList *ids);

/* Copies `ids`, in which each unit has one pad, with all of the pads, and notes where each unit starts. */
void media_prompt_expand(const Family *family, const TokenList *ids, PromptUnit *units, uint32_t *expanded);

#endif
