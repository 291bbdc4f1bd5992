#include "media/image.h"

#include "base/decimal.h"
#include "media/bytes.h"

/* The first box lists brands: the main one, a version, then the others. */
static bool has_heif_brand(Text bytes)
{
    if (!bytes_match(bytes, 4, "ftyp", 4))
        return false;
    for (size_t at = 8; at < size_min((size_t)bytes_number(bytes, 0, 4, true), 256); at += 4)
        for (const char *brand = "mif1heicheixavif"; *brand; brand += 4)
            if (bytes_match(bytes, at, brand, 4))
                return true;
    return false;
}

ImageFormat image_format(Text bytes)
{
    static const struct {
        const char *mark;
        size_t length;
        ImageFormat format;
    } starts[] = {{"\x89PNG\r\n\x1a\n", 8, IMAGE_PNG},
                  {"\xff\xd8\xff", 3, IMAGE_JPEG},
                  {"GIF87a", 6, IMAGE_GIF},
                  {"GIF89a", 6, IMAGE_GIF},
                  {"BM", 2, IMAGE_BMP},
                  {"II*\0", 4, IMAGE_TIFF},
                  {"MM\0*", 4, IMAGE_TIFF},
                  {"II+\0", 4, IMAGE_TIFF},
                  {"MM\0+", 4, IMAGE_TIFF}};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (bytes_match(bytes, 0, starts[i].mark, starts[i].length))
            return starts[i].format;
    if (bytes_match(bytes, 0, "RIFF", 4) && bytes_match(bytes, 8, "WEBP", 4))
        return IMAGE_WEBP;
    return has_heif_brand(bytes) ? IMAGE_HEIF : IMAGE_UNKNOWN;
}

bool piece_check(Size piece, const char *kind, MediaFault fault)
{
    return (uint64_t)piece.width * piece.height <= MAX_PIECE_PIXELS ||
           fail_media(fault, "image_pixels",
                      "%zu x %zu pixels, over the limit of %s for %s; scale it down, or save it as JPEG or PNG",
                      piece.width, piece.height, count_text(MAX_PIECE_PIXELS).text, kind);
}

bool image_decode(Canvas *canvas, Text bytes, MediaFault fault)
{
#ifdef DECISOR_WITH_MEDIA
    static bool (*const decoders[])(Canvas *, Text, MediaFault) = {
        [IMAGE_PNG] = image_decode_png,   [IMAGE_JPEG] = image_decode_jpeg, [IMAGE_WEBP] = image_decode_webp,
        [IMAGE_HEIF] = image_decode_heif, [IMAGE_GIF] = image_decode_gif,   [IMAGE_BMP] = image_decode_bmp,
        [IMAGE_TIFF] = image_decode_tiff};
    if (bytes.length > MAX_IMAGE_BYTES)
        return fail_media(fault, "image_too_large", "%s bytes, over the limit of %s; scale it down or compress it",
                          count_text(bytes.length).text, count_text(MAX_IMAGE_BYTES).text);
    ImageFormat format = image_format(bytes);
    if (format == IMAGE_UNKNOWN)
        return fail_media(fault, "image_format",
                          "not a PNG, JPEG, WebP, HEIC, AVIF, GIF, BMP or TIFF image; convert it to one of these");
    do {
        if (!decoders[format](canvas, bytes, fault))
            return false;
    } while (!canvas_finish(canvas));
    return true;
#else
    (void)canvas;
    (void)bytes;
    return fail_media(fault, "image_unsupported",
                      "this build cannot decode image files; attach the image apart from the JSON, as pixels");
#endif
}
