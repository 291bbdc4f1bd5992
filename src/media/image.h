/* Still images to 8-bit RGB. Colours are those that Pillow gives, so gamma and profiles are ignored. */
#ifndef DECISOR_MEDIA_IMAGE_H
#define DECISOR_MEDIA_IMAGE_H

#include "media/canvas.h"

typedef enum {
    IMAGE_UNKNOWN,
    IMAGE_PNG,
    IMAGE_JPEG,
    IMAGE_WEBP,
    IMAGE_HEIF, /* HEIC and AVIF */
    IMAGE_GIF,
    IMAGE_BMP,
    IMAGE_TIFF
} ImageFormat;

ImageFormat image_format(Text bytes);

/* Paints and finishes `canvas`. The size in the header is checked before anything is decoded. */
bool image_decode(Canvas *canvas, Text bytes, MediaFault fault);

/* The decoders, a file each. Each opens `canvas` and paints it once. Only in builds with media. */
bool image_decode_png(Canvas *canvas, Text bytes, MediaFault fault);
bool image_decode_jpeg(Canvas *canvas, Text bytes, MediaFault fault);
bool image_decode_webp(Canvas *canvas, Text bytes, MediaFault fault);
bool image_decode_heif(Canvas *canvas, Text bytes, MediaFault fault);
bool image_decode_gif(Canvas *canvas, Text bytes, MediaFault fault);
bool image_decode_bmp(Canvas *canvas, Text bytes, MediaFault fault);
bool image_decode_tiff(Canvas *canvas, Text bytes, MediaFault fault);

#define fail_image(fault, kind) fail_media(fault, "image_malformed", "the " kind " image is cut short or damaged")

/* Refuses an image, or a part of one, that is too large for a decoder that must hold it whole. `kind` names it. */
bool piece_check(Size piece, const char *kind, MediaFault fault);

#endif
