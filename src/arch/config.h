/* Reads a Transformers config.json, and refuses by name whatever the forward pass does not cover. */
#ifndef DECISOR_ARCH_CONFIG_H
#define DECISOR_ARCH_CONFIG_H

#include "arch/architecture.h"

bool backbone_configure(Backbone *backbone, const Json *config, Arena *arena, Error *error);

/* Adds the vision tower, if the same config.json has one. */
bool backbone_configure_vision(Backbone *backbone, const Json *config, Arena *arena, Error *error);

/* The rest is for an architecture's own configure(). */

/* Far above any published model, and low enough that products of sizes cannot overflow, nor an int8 product's sum. */
enum { MAX_WIDTH = 1 << 16, MAX_HEADS = 1 << 10, MAX_HEAD_WIDTH = 1 << 10, MAX_LAYERS = 1 << 10, MAX_IDS = 1 << 24 };

/* An absent field leaves `*size` as it is, which is an error if that is zero. */
bool config_size(const Json *config, const char *field, size_t most, size_t *size, Error *error);
bool config_positive(const Json *value, const char *field, double fallback, float *result, Error *error);

/* Transformers 5 keeps these in rope_parameters, and Transformers 4 in rope_scaling and at the top. */
const Json *config_rope_field(const Json *config, const char *field);
bool config_rope_type_is(const Json *config, const char *name);

#endif
