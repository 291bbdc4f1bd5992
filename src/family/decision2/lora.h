/* A Decision 2.0 package whose backbone is another repository's model, plus a LoRA adapter from PEFT. */
#ifndef DECISOR_FAMILY_DECISION2_LORA_H
#define DECISOR_FAMILY_DECISION2_LORA_H

#include "package/package.h"

const Json *lora_base_hashes(const Package *package);
bool lora_base_open(Package *package, Error *error);
bool lora_attach(Package *package, Error *error);

#endif
