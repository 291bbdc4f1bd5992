/* A video to pairs of frames: the ones that the authors' runtime samples through OpenCV. */
#ifndef DECISOR_MEDIA_VIDEO_H
#define DECISOR_MEDIA_VIDEO_H

#include "media/picture.h"

enum { MAX_VIDEO_SECONDS = 300, MAX_SAMPLED_FRAMES = 32 };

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

typedef struct {
    const char *demuxer; /* FFmpeg's name for it */
    bool is_open_ended;  /* it states no length, so a recording may stop in the middle of a frame */
} Container;

/* Refuses any container that is not on our list, one that is shorter than it says, and one whose structure is broken.
 */
bool container_identify(Container *container, Text bytes, MediaFault fault);

bool video_read(Media *media, Text bytes, MediaOptions options, Arena *arena, MediaFault fault);

#endif
