/* A video to pairs of frames: the ones that the authors' runtime samples through OpenCV. */
#ifndef DECISOR_MEDIA_VIDEO_H
#define DECISOR_MEDIA_VIDEO_H

#include "media/picture.h"

enum { MAX_VIDEO_SECONDS = 300 };

bool video_read(Media *media, Text bytes, MediaOptions options, Arena *arena, MediaFault fault);

#endif
