#ifndef DECISOR_ENGINE_OPTIONS_H
#define DECISOR_ENGINE_OPTIONS_H

#include "base/error.h"

/* Copies a caller's options, of whichever release, checks them, and fills in the defaults. */
bool options_read(const decisor_options *given, decisor_options *options, Error *error);

/* Copies a struct that starts with its size. Fields that the caller lacks are zero; unknown ones must be zero. */
bool sized_struct_read(const void *given, void *copy, size_t size, const char *name, Error *error);

#endif
