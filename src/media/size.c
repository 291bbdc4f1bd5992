#include "media/size.h"

#include <math.h>

#include "base/decimal.h"
#include "media/picture.h"

enum {
    MAX_ASPECT_RATIO = 200,
    MIN_IMAGE_PIXELS = 65536,
    MAX_FRAME_PIXELS = 200704,
    MIN_VIDEO_PIXELS = 4096 /* of all frames together */
};

bool size_check(Size size, bool is_video, MediaFault fault)
{
    size_t limit = is_video ? MAX_VIDEO_SOURCE_PIXELS : MAX_IMAGE_SOURCE_PIXELS;
    size_t shorter = size_min(size.width, size.height), longer = size_max(size.width, size.height);
    if (shorter == 0)
        return fail_media(fault, is_video ? "video_malformed" : "image_malformed", "the picture has no pixels");
    if (longer > limit / shorter)
        return fail_media(fault, is_video ? "video_pixels" : "image_pixels",
                          "%zu x %zu pixels, over the limit of %s%s; scale it down", size.width, size.height,
                          count_text(limit).text, is_video ? " a frame" : "");
    if (longer > MAX_ASPECT_RATIO * shorter)
        return fail_media(fault, is_video ? "video_aspect_ratio" : "image_aspect_ratio",
                          "%zu x %zu pixels: one side is over %d times the other; crop or pad it", size.width,
                          size.height, MAX_ASPECT_RATIO);
    return true;
}

/* To the nearest multiple of TOKEN_SIDE, with ties to the even one. */
static size_t side_round(size_t side)
{
    return (side + TOKEN_SIDE / 2 - 1 + side / TOKEN_SIDE % 2) / TOKEN_SIDE * TOKEN_SIDE;
}

/* `least` and `most` are budgets for all frames together. */
static Size size_fit(Size source, size_t frame_count, size_t least, size_t most)
{
    Size rounded = {side_round(source.width), side_round(source.height)};
    double width = (double)source.width, height = (double)source.height;
    double pixels = (double)frame_count * height * width;
    if (frame_count * size_area(rounded) < least) {
        double beta = sqrt((double)least / pixels);
        rounded = (Size){TOKEN_SIDE * (size_t)ceil(width * beta / TOKEN_SIDE),
                         TOKEN_SIDE * (size_t)ceil(height * beta / TOKEN_SIDE)};
    }
    /* Only a lowered budget is near enough to the least for a grown picture to pass it. */
    if (frame_count * size_area(rounded) > most) {
        double beta = sqrt(pixels / (double)most);
        return (Size){TOKEN_SIDE * size_max((size_t)(width / beta / TOKEN_SIDE), 1),
                      TOKEN_SIDE * size_max((size_t)(height / beta / TOKEN_SIDE), 1)};
    }
    return rounded;
}

static size_t budget_lower(size_t budget, size_t max_pixels)
{
    return max_pixels ? size_min(budget, max_pixels) : budget;
}

Size size_for_image(Size source, size_t max_pixels)
{
    size_t most = budget_lower(MAX_IMAGE_PIXELS, max_pixels);
    return size_fit(source, 1, size_min(MIN_IMAGE_PIXELS, most), most);
}

Size size_for_video(Size source, size_t frame_count, size_t max_pixels)
{
    size_t shorter = size_min(source.width, source.height);
    if (shorter < TOKEN_SIDE) {
        double scale = TOKEN_SIDE / (double)shorter;
        source = (Size){(size_t)((double)source.width * scale), (size_t)((double)source.height * scale)};
    }
    size_t most = frame_count * budget_lower(MAX_FRAME_PIXELS, max_pixels);
    return size_fit(source, frame_count, size_min(MIN_VIDEO_PIXELS, most), most);
}
