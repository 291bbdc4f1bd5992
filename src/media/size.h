/* Which sizes are accepted, and what they are stretched to. The arithmetic is the reference's, in its order: a result
 * on the edge between two multiples of 32 must fall the same way. */
#ifndef DECISOR_MEDIA_SIZE_H
#define DECISOR_MEDIA_SIZE_H

#include "media/picture.h"

/* Refuses a source with no pixels, too many, or too long a shape. */
bool size_check(Size size, bool is_video, MediaFault fault);

/* The size that the tower sees. `max_pixels` is as in MediaOptions; `frame_count` is even. */
Size size_for_image(Size source, size_t max_pixels);
Size size_for_video(Size source, size_t frame_count, size_t max_pixels);

#endif
