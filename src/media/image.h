/* Still images to 8-bit RGB as Pillow converts them: alpha is dropped; gamma, profiles and orientation are ignored. */
#ifndef DECISOR_MEDIA_IMAGE_H
#define DECISOR_MEDIA_IMAGE_H

#include "media/picture.h"

typedef enum { IMAGE_UNKNOWN, IMAGE_PNG, IMAGE_JPEG, IMAGE_WEBP } ImageFormat;

ImageFormat image_format(Text bytes);

/* `picture` starts zeroed, and the caller frees it, after a failure too. The size in the header is checked before
 * anything is decoded. */
bool image_decode(Picture *picture, Text bytes, MediaFault fault);

/* The same for one format, in builds with media. */
bool image_decode_png(Picture *picture, Text bytes, MediaFault fault);
bool image_decode_jpeg(Picture *picture, Text bytes, MediaFault fault);
bool image_decode_webp(Picture *picture, Text bytes, MediaFault fault);

#endif
