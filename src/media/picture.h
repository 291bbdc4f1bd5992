/* Pixels, and what is done to them between a decoder and the vision tower. */
#ifndef DECISOR_MEDIA_PICTURE_H
#define DECISOR_MEDIA_PICTURE_H

#include "media/media.h"

typedef struct {
    size_t width, height;
} Size;

typedef struct {
    Size size;
    uint8_t *pixels; /* [height][width][RGB] */
} Picture;

/* What is done to stored pixels to show them, in this order. */
typedef struct {
    bool transposes, flips_across, flips_down;
} Turn;

enum {
    MAX_VIDEO_SOURCE_PIXELS = 8294400, /* of one frame */
    MAX_UNREDUCED_PIXELS = 16000000,   /* the authors' limit; a larger image is scaled down as it is decoded */
    MAX_PIECE_PIXELS = 1 << 26         /* of what a decoder cannot scale, or give in parts */
};

/* Where a failure goes. Only bad media sets the reason. */
typedef struct {
    const char **reason;
    Error *error;
} MediaFault;

#define fail_media(fault, word, ...) (*(fault).reason = (word), fail((fault).error, DECISOR_ERROR_REQUEST, __VA_ARGS__))

static inline size_t size_area(Size size)
{
    return size.width * size.height;
}

static inline bool size_equals(Size left, Size right)
{
    return left.width == right.width && left.height == right.height;
}

/* Whether `bytes` holds `mark` at `offset`. */
static inline bool bytes_match(Text bytes, size_t offset, const char *mark, size_t length)
{
    return offset <= bytes.length && length <= bytes.length - offset && memcmp(bytes.data + offset, mark, length) == 0;
}

/* An unsigned number of up to 8 bytes; 0 when it does not lie inside `bytes`. */
static inline uint64_t bytes_number(Text bytes, size_t offset, size_t length, bool big_endian)
{
    if (offset > bytes.length || length > bytes.length - offset)
        return 0;
    uint64_t number = 0;
    for (size_t i = 0; i < length; i++)
        number = number << 8 | (uint8_t)bytes.data[offset + (big_endian ? i : length - 1 - i)];
    return number;
}

/* A black picture, to be freed with picture_free(), which a zeroed or freed picture may be given too. */
bool picture_allocate(Picture *picture, Size size, Error *error);
void picture_free(Picture *picture);

/* The EXIF orientation, 1 to 8, that asks for this turn. */
int turn_orientation(Turn turn);

/* Replaces a picture stored in an EXIF orientation, 1 to 8, with the upright one. */
bool picture_turn(Picture *picture, int orientation, Error *error);

/* Fills `target`, whose size and memory the caller gives. */
bool picture_resize(Picture source, Picture target, Error *error);

/* Refuses a source with no pixels, too many, or too long a shape. */
bool size_check(Size size, bool is_video, MediaFault fault);

/* The size that the tower sees. `max_pixels` is as in MediaOptions; `frame_count` is even. */
Size size_for_image(Size source, size_t max_pixels);
Size size_for_video(Size source, size_t frame_count, size_t max_pixels);

#endif
