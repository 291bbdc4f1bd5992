/* The new package's safetensors files: the source's own, with each quantized matrix replaced by its four parts. Every
 * size is known at the start, so the headers come first, and tensors follow in whichever order they are ready. */
#ifndef DECISOR_QUANTIZER_SHARDS_H
#define DECISOR_QUANTIZER_SHARDS_H

#include "quantizer/scheme.h"
#include "quantizer/staging.h"

typedef enum { PART_WHOLE, PART_LEVELS, PART_SCALES, PART_ZEROS, PART_SHAPE, PART_COUNT } TensorPart;

/* Starts zeroed. */
typedef struct {
    const TensorSet *source;
    size_t group;
    struct Placement *placements; /* one per tensor of the source */
    struct Shard *first;
    uint64_t data_bytes;
    Arena arena;
} Shards;

/* Creates the files, and copies every tensor that is not to be quantized. */
bool shards_open(Shards *shards, const TensorSet *source, const Scheme *scheme, const Staging *staging, Error *error);

/* Writes all of one part of a source's tensor. PART_WHOLE replaces the copy. */
bool shards_write(const Shards *shards, const Tensor *tensor, TensorPart part, const void *bytes, Error *error);

bool shards_have_file(const Shards *shards, const char *name);

/* The text of model.safetensors.index.json, for files in `folder`. */
void shards_write_index(const Shards *shards, const char *folder, Buffer *text);

bool shards_finish(Shards *shards, Error *error);
void shards_close(Shards *shards);

#endif
