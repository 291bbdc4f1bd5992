/* Image and video bytes to the pixels that the vision tower sees, exactly as the authors' runtime prepares them. */
#ifndef DECISOR_MEDIA_MEDIA_H
#define DECISOR_MEDIA_MEDIA_H

#include "base/arena.h"
#include "base/sha256.h"

enum {
    TOKEN_SIDE = 32, /* pixels on a side of the square that becomes one token */
    MAX_IMAGE_BYTES = 16 << 20,
    MAX_IMAGE_SOURCE_PIXELS = 16000000,
    MAX_IMAGE_PIXELS = 1638400, /* after resizing */
    MAX_VIDEO_BYTES = 32000000,
    MAX_VIDEO_TOKENS = 16384 /* of all of a request's videos */
};

/* What the tower takes at a time: an image, or two frames of a video. */
typedef struct {
    size_t width, height;     /* multiples of TOKEN_SIDE */
    const uint8_t *frames[2]; /* [height][width][RGB]; an image is both */
    double seconds;           /* a pair's time in its video */
    Digest digest;            /* of the size and the pixels */
} MediaUnit;

typedef struct {
    bool is_video;
    MediaUnit *units;
    size_t unit_count;
} Media;

typedef struct {
    size_t max_pixels; /* lowers the budget of an image or a frame; 0 keeps the authors' */
    bool upright;      /* turn an image as its EXIF orientation says, which the authors do not */
} MediaOptions;

/* The content, not a label, selects the decoder. The result lives in `arena`. Bad media is DECISOR_ERROR_REQUEST, with
 * the wire API's word for it in `*reason`, such as "image_pixels". May be called from any thread. */
bool media_read(Media *media, bool is_video, Text bytes, MediaOptions options, Arena *arena, const char **reason,
                Error *error);

typedef struct {
    size_t width, height;
    double frames_per_second;
} PixelLayout;

/* The same for RGB pixels, of one image or of a video's frames. */
bool media_read_pixels(Media *media, bool is_video, Text bytes, PixelLayout layout, MediaOptions options, Arena *arena,
                       const char **reason, Error *error);

/* Whether this build can decode that kind at all. */
bool media_is_supported(bool is_video);

/* An image's EXIF orientation, 1 to 8; 1 when it has none. */
int image_orientation(Text bytes);

/* Sets `digest` from the other fields. */
void media_unit_seal(MediaUnit *unit);

static inline size_t media_unit_tokens(const MediaUnit *unit)
{
    return unit->width / TOKEN_SIDE * (unit->height / TOKEN_SIDE);
}

#endif
