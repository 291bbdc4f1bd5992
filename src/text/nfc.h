/* Unicode Normalization Form C, in time proportional to the text. */
#ifndef DECISOR_TEXT_NFC_H
#define DECISOR_TEXT_NFC_H

#include "base/buffer.h"

/* Working memory, kept from call to call. Starts zeroed. */
typedef struct {
    Buffer output;
    Buffer characters;
    Buffer sorted;
} Normalizer;

/* Points `*text` at its normal form, which lasts until the next call. `*offset`, a character boundary or any number
 * past the end, moves with it: to the end of the characters that the reference traces back to before that boundary. */
bool nfc_normalize(Normalizer *normalizer, Text *text, size_t *offset, Error *error);
void normalizer_free(Normalizer *normalizer);

#endif
