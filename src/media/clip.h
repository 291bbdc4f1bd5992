/* The frames of a video in memory, in order, through FFmpeg. Only in builds with media. */
#ifndef DECISOR_MEDIA_CLIP_H
#define DECISOR_MEDIA_CLIP_H

#include "media/canvas.h"

typedef struct Clip Clip;

typedef struct {
    double frames_per_second;
    size_t frame_count; /* as the container states or implies; 0 when it does neither */
} ClipTiming;

/* Refuses what the headers show to be too large or too long. Later calls report to the same `fault`. `raw` is as
 * in Canvas. */
Clip *clip_open(Text bytes, bool raw, ClipTiming *timing, MediaFault fault);
void clip_close(Clip *clip);

/* Refuses a clip of this many frames if it is too long. */
bool clip_check_length(const Clip *clip, double frame_count);

/* Decodes the next frame. `*found` is false after the last one. Damage is refused, at the latest then. */
bool clip_advance(Clip *clip, bool *found);

/* Paints the current frame on a fresh `canvas`, and turns it as the container says. */
bool clip_paint(Clip *clip, Canvas *canvas);

#endif
