/* Images and frames that a caller has decoded already. They are sampled and resized as those of a file are. */
#include <math.h>

#include "media/canvas.h"
#include "media/video.h"

static size_t row_bytes(PixelLayout layout)
{
    return layout.width * pixel_bytes(layout.format);
}

static bool frame_paint(Canvas *canvas, Text bytes, PixelLayout layout, size_t index, MediaFault fault)
{
    const uint8_t *pixels = (const uint8_t *)bytes.data + index * layout.height * row_bytes(layout);
    return canvas_fill(canvas, (Size){layout.width, layout.height}, pixels, row_bytes(layout), layout.format, fault);
}

static int orientation_of(PixelLayout layout, MediaOptions options)
{
    return options.raw && !options.upright ? 1 : (int)layout.orientation;
}

static bool frames_keep(Media *media, Text bytes, PixelLayout layout, MediaOptions options, Arena *arena,
                        MediaFault fault)
{
    size_t count = bytes.length / (layout.height * row_bytes(layout));
    double rate = layout.frames_per_second;
    if (!(rate > 0) || !isfinite(rate))
        return fail_media(fault, "video_malformed", "frames_per_second must be a number above 0");
    if ((double)count / rate > MAX_VIDEO_SECONDS)
        return fail_media(fault, "video_too_long", "%zu frames at that rate last over %d seconds; send fewer", count,
                          MAX_VIDEO_SECONDS);
    Sampling sampling = sampling_choose(count, rate);
    int orientation = orientation_of(layout, options);
    Size size = orientation >= 5 ? (Size){layout.height, layout.width} : (Size){layout.width, layout.height};
    Size target = size_for_video(size, round_up(sampling.count, 2), options.max_pixels);
    const uint8_t *frames[MAX_SAMPLED_FRAMES];
    for (size_t i = 0; i < sampling.count; i++) {
        Picture resized = {target, arena_allocate(arena, size_area(target), 3)};
        if (!resized.pixels)
            return fail_memory(fault.error);
        Canvas canvas = {.raw = options.raw};
        bool kept = frame_paint(&canvas, bytes, layout, sampling.indices[i], fault) &&
                    picture_turn(&canvas.picture, orientation, fault.error) &&
                    picture_resize(canvas.picture, resized, fault.error);
        canvas_free(&canvas);
        if (!kept)
            return false;
        frames[i] = resized.pixels;
    }
    return frames_pair(media, frames, target, &sampling, rate, arena, fault.error);
}

bool media_read_pixels(Media *media, bool is_video, Text bytes, PixelLayout layout, MediaOptions options, Arena *arena,
                       const char **reason, Error *error)
{
    MediaFault fault = {reason, error};
    Size size = {layout.width, layout.height};
    if (!size_check(size, is_video, fault))
        return false;
    size_t frame_bytes = layout.height * row_bytes(layout);
    if (bytes.length == 0 || bytes.length % frame_bytes != 0 || (!is_video && bytes.length != frame_bytes))
        return fail_media(fault, is_video ? "video_malformed" : "image_malformed",
                          "%zu bytes are not %s of %zu by %zu %s pixels", bytes.length,
                          is_video ? "whole frames" : "one image", size.width, size.height,
                          layout.format == DECISOR_RGBA     ? "RGBA"
                          : layout.format == DECISOR_GREY16 ? "16-bit grey"
                                                            : "RGB");
    if (is_video)
        return frames_keep(media, bytes, layout, options, arena, fault);
    Canvas canvas = {.raw = options.raw};
    bool kept = frame_paint(&canvas, bytes, layout, 0, fault) &&
                image_keep(media, &canvas, orientation_of(layout, options), options.max_pixels, arena, error);
    canvas_free(&canvas);
    return kept;
}
