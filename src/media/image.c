#include "media/image.h"

#include "base/decimal.h"

ImageFormat image_format(Text bytes)
{
    if (bytes_match(bytes, 0, "\x89PNG\r\n\x1a\n", 8))
        return IMAGE_PNG;
    if (bytes_match(bytes, 0, "\xff\xd8\xff", 3))
        return IMAGE_JPEG;
    return bytes_match(bytes, 0, "RIFF", 4) && bytes_match(bytes, 8, "WEBP", 4) ? IMAGE_WEBP : IMAGE_UNKNOWN;
}

bool image_decode(Picture *picture, Text bytes, MediaFault fault)
{
#ifdef DECISOR_WITH_MEDIA
    if (bytes.length > MAX_IMAGE_BYTES)
        return fail_media(fault, "image_too_large", "%s bytes, over the limit of %s; scale it down or compress it",
                          count_text(bytes.length).text, count_text(MAX_IMAGE_BYTES).text);
    switch (image_format(bytes)) {
    case IMAGE_PNG:
        return image_decode_png(picture, bytes, fault);
    case IMAGE_JPEG:
        return image_decode_jpeg(picture, bytes, fault);
    case IMAGE_WEBP:
        return image_decode_webp(picture, bytes, fault);
    default:
        return fail_media(fault, "image_format", "not a PNG, JPEG or WebP image; convert it to one of these");
    }
#else
    (void)picture;
    (void)bytes;
    return fail_media(fault, "image_unsupported",
                      "this build cannot decode image files; attach the image apart from the JSON, as pixels");
#endif
}
