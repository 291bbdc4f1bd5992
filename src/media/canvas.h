/* What a decoder paints on, a stretch of a row at a time and in any order. It keeps 8-bit RGB, and scales a large
 * source down as it arrives, so that memory does not follow the source's size. */
#ifndef DECISOR_MEDIA_CANVAS_H
#define DECISOR_MEDIA_CANVAS_H

#include "media/picture.h"

/* `count` pixels of row `y`: the one in column `x`, and then one in every `step` columns. */
typedef struct {
    size_t y, x, step, count;
} Span;

/* Starts zeroed but for `raw`. To be freed with canvas_free(), after a failure too. */
typedef struct {
    bool raw;        /* as Pillow converts: drop alpha, and clip 16-bit grey */
    int orientation; /* as in EXIF, where the decoder sets one that is part of the format; else 0 */
    Size source;     /* as stored */
    Size size;       /* of what the decoder paints */
    uint8_t *row;    /* room for a row of RGBA, for the decoder's use */
    Picture picture; /* the result, once finished */

    size_t reduction; /* a square of this many painted pixels on a side is averaged into one */
    uint16_t *sums;   /* of those squares */
    uint8_t *flat;    /* a span as RGB */

    bool is_repainted, is_on_black, has_transparency;
    uint64_t opacity, light; /* sums of alpha, and of luma times alpha */
    unsigned grey_bits;      /* all 16-bit samples, ORed */
    unsigned grey_shift;
} Canvas;

static inline size_t pixel_bytes(unsigned format)
{
    return format == DECISOR_RGBA ? 4 : format == DECISOR_GREY16 ? 2 : 3;
}

/* By how much a source is scaled down on its way to the picture; 1 up to MAX_UNREDUCED_PIXELS. */
size_t canvas_reduction(Size source);

/* Refuses a source that is too large. `scale` is by how much the decoder scales it down itself, rounding up. */
bool canvas_open(Canvas *canvas, Size source, size_t scale, MediaFault fault);

/* Each pixel is painted once. `format` is DECISOR_RGB, DECISOR_RGBA or DECISOR_GREY16. */
void canvas_paint(Canvas *canvas, Span span, const uint8_t *pixels, unsigned format);

static inline void canvas_paint_row(Canvas *canvas, size_t y, const uint8_t *pixels, unsigned format)
{
    canvas_paint(canvas, (Span){.y = y, .step = 1, .count = canvas->size.width}, pixels, format);
}

/* Completes `picture`. Or, at most once, is false: the whole image showed that it needs a black ground or has fewer
 * bits than it claims, so the decoder must open the canvas and paint again. */
bool canvas_finish(Canvas *canvas);

/* Opens, paints and finishes, from pixels in memory whose rows are `stride` bytes apart. */
bool canvas_fill(Canvas *canvas, Size size, const uint8_t *pixels, size_t stride, unsigned format, MediaFault fault);

void canvas_free(Canvas *canvas);

/* Divides RGBA pixels' colours by their alpha. */
void pixels_unpremultiply(uint8_t *pixels, size_t count);

#endif
