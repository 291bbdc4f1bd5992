/* Which frames of a video are looked at, and the times that the prompt gives them. */
#ifndef DECISOR_MEDIA_SAMPLING_H
#define DECISOR_MEDIA_SAMPLING_H

#include "media/picture.h"

enum { MAX_SAMPLED_FRAMES = 32 };

typedef struct {
    size_t indices[MAX_SAMPLED_FRAMES]; /* of frames in the source, rising */
    size_t count;
} Sampling;

/* Spreads about two frames a second over a source of at least one frame. */
Sampling sampling_choose(size_t frame_count, double frames_per_second);

/* The time of a pair. When the count is odd, the last frame is both halves of its pair. */
double sampling_pair_seconds(const Sampling *sampling, size_t pair, double frames_per_second);

/* Makes a video of the sampled frames, which have been resized. */
bool frames_pair(Media *media, const uint8_t *const *frames, Size size, const Sampling *sampling,
                 double frames_per_second, Arena *arena, Error *error);

#endif
