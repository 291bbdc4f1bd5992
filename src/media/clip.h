/* The frames of a video in memory, in order, through FFmpeg. Only in builds with media. */
#ifndef DECISOR_MEDIA_CLIP_H
#define DECISOR_MEDIA_CLIP_H

#include "media/picture.h"

typedef struct Clip Clip;

typedef struct {
    double frames_per_second;
    size_t frame_count; /* as the container states or implies; 0 when it does neither */
} ClipTiming;

/* Refuses what the headers show to be too large or too long. Later calls report to the same `fault`. */
Clip *clip_open(Text bytes, ClipTiming *timing, MediaFault fault);
void clip_close(Clip *clip);

/* Refuses a clip of this many frames if it is too long. */
bool clip_check_length(const Clip *clip, double frame_count);

/* Decodes the next frame. `*found` is false after the last one that can be decoded. */
bool clip_advance(Clip *clip, bool *found);

/* The current frame, turned as the container says. The caller frees `picture`, after a failure too. */
bool clip_picture(Clip *clip, Picture *picture);

#endif
