/* What stock checkpoints and Decision 3.0 packages have in common: Transformers' own files. */
#ifndef DECISOR_PACKAGE_CHECKPOINT_H
#define DECISOR_PACKAGE_CHECKPOINT_H

#include "package/package.h"

/* Reads a Transformers config.json with its vision tower, and names the model after its folder. */
bool checkpoint_read(Package *package, Error *error);
bool package_name_derive(Package *package, Error *error);

#endif
