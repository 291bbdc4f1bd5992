/* Finds the EXIF block of each format, and one tag in it. Anything unexpected reads as "upright". */
#ifndef DECISOR_MEDIA_EXIF_H
#define DECISOR_MEDIA_EXIF_H

#include "base/buffer.h"

/* The EXIF orientation of a PNG, JPEG or WebP image, 1 to 8; 1 when it has none. */
int image_orientation(Text bytes);

#endif
