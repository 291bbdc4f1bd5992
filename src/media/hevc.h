/* HEVC decoders take a stretch of zeros for picture data, and report nothing. */
#ifndef DECISOR_MEDIA_HEVC_H
#define DECISOR_MEDIA_HEVC_H

#include "media/picture.h"

/* Whether a slice among these NAL units holds such a stretch, which an encoder never writes. Each unit follows its
 * length, of `length_bytes`. */
bool hevc_is_zeroed(Text units, size_t length_bytes);

#endif
