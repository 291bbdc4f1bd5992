/* Recognises the containers that we accept, so that FFmpeg never guesses: among its hundreds of formats are playlists
 * that name other files. It also plays a cut file as far as it goes and skips what it cannot parse, so the structure is
 * checked here. */
#ifndef DECISOR_MEDIA_CONTAINER_H
#define DECISOR_MEDIA_CONTAINER_H

#include "media/picture.h"

typedef struct {
    const char *demuxer; /* FFmpeg's name for it */
    bool is_open_ended;  /* it states no length, so a recording may stop in the middle of a frame */
} Container;

/* Refuses any container that is not on our list, one that is shorter than it says, and one whose structure is broken.
 */
bool container_identify(Container *container, Text bytes, MediaFault fault);

#endif
