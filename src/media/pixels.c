/* Images and frames that a caller has decoded already. They are sampled and resized as those of a file are. */
#include <math.h>

#include "media/video.h"

static bool frames_keep(Media *media, Text bytes, Size size, double rate, size_t max_pixels, Arena *arena,
                        MediaFault fault)
{
    size_t frame_bytes = 3 * size_area(size);
    size_t count = bytes.length / frame_bytes;
    if (!(rate > 0) || !isfinite(rate))
        return fail_media(fault, "video_malformed", "frames_per_second must be a number above 0");
    if ((double)count / rate > MAX_VIDEO_SECONDS)
        return fail_media(fault, "video_too_long", "%zu frames at that rate last over %d seconds; send fewer", count,
                          MAX_VIDEO_SECONDS);
    Sampling sampling = sampling_choose(count, rate);
    Size target = size_for_video(size, round_up(sampling.count, 2), max_pixels);
    const uint8_t *frames[MAX_SAMPLED_FRAMES];
    for (size_t i = 0; i < sampling.count; i++) {
        Picture resized = {target, arena_allocate(arena, size_area(target), 3)};
        if (!resized.pixels)
            return fail_memory(fault.error);
        if (!picture_resize((Picture){size, (uint8_t *)bytes.data + sampling.indices[i] * frame_bytes}, resized,
                            fault.error))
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
    size_t frame_bytes = 3 * size_area(size);
    if (bytes.length == 0 || bytes.length % frame_bytes != 0 || (!is_video && bytes.length != frame_bytes))
        return fail_media(fault, is_video ? "video_malformed" : "image_malformed",
                          "%zu bytes are not %s of %zu by %zu RGB pixels", bytes.length,
                          is_video ? "whole frames" : "one image", size.width, size.height);
    if (is_video)
        return frames_keep(media, bytes, size, layout.frames_per_second, options.max_pixels, arena, fault);
    return image_keep(media, (Picture){size, (uint8_t *)bytes.data}, options.max_pixels, arena, error);
}
