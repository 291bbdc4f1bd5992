/* What Decision 2.0's layouts read, for its head. */
#ifndef DECISOR_FAMILY_DECISION2_LAYOUT_H
#define DECISOR_FAMILY_DECISION2_LAYOUT_H

#include "package/package.h"

/* A package's `own`. */
typedef struct {
    size_t head_dim;           /* the width of the decision head, not of an attention head */
    const Json *score_offsets; /* level count to array of numbers, or NULL */
    const Json *temperatures;  /* question type to number, or NULL */
    struct OnnxModel *onnx;    /* or NULL */
} Decision2Settings;

static inline Decision2Settings *decision2_settings(const Package *package)
{
    return package->own;
}

bool decision2_settings_create(Package *package, Error *error);
bool row_limit_read(Package *package, const Json *value, Error *error);
bool score_offsets_are_valid(const JsonMember *entry, const Json *in_manifest);

#endif
