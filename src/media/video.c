/* Decodes from the start without seeking, as the reference does. Each sampled frame is resized at once: 32 frames of
 * the largest size would take 800 MB. */
#include "media/video.h"

#ifdef DECISOR_WITH_MEDIA

#include "base/decimal.h"
#include "media/clip.h"

typedef struct {
    Text bytes;
    size_t max_pixels;
    Arena *arena;
    MediaFault fault;
    ClipTiming timing;
    Sampling sampling;
    Size source, target;
    const uint8_t *frames[MAX_SAMPLED_FRAMES];
} Reading;

static bool fail_empty(const Reading *reading)
{
    return fail_media(reading->fault, "video_malformed", "no frame of the video can be decoded");
}

static bool frames_count(Reading *reading, Clip *clip)
{
    for (bool found = true; found; reading->timing.frame_count += found)
        if (!clip_check_length(clip, (double)reading->timing.frame_count) || !clip_advance(clip, &found))
            return false;
    return reading->timing.frame_count > 0 || fail_empty(reading);
}

static Size target_size(const Reading *reading)
{
    return size_for_video(reading->source, round_up(reading->sampling.count, 2), reading->max_pixels);
}

static bool frame_keep(Reading *reading, size_t slot, Picture picture)
{
    if (slot == 0) {
        reading->source = picture.size;
        reading->target = target_size(reading);
    } else if (!size_equals(picture.size, reading->source)) {
        return fail_media(reading->fault, "video_malformed",
                          "the video's frames differ in size; encode it at one size");
    }
    Picture resized = {reading->target, arena_allocate(reading->arena, size_area(reading->target), 3)};
    reading->frames[slot] = resized.pixels;
    return resized.pixels ? picture_resize(picture, resized, reading->fault.error) : fail_memory(reading->fault.error);
}

/* Drops the indices that lie past the last frame. */
static bool frames_sample(Reading *reading, Clip *clip)
{
    size_t kept = 0;
    for (size_t index = 0; kept < reading->sampling.count; index++) {
        bool found = false;
        if (!clip_advance(clip, &found))
            return false;
        if (!found)
            break;
        if (index < reading->sampling.indices[kept])
            continue;
        Picture picture = {0};
        bool stored = clip_picture(clip, &picture) && frame_keep(reading, kept++, picture);
        picture_free(&picture);
        if (!stored)
            return false;
    }
    reading->sampling.count = kept;
    return kept > 0 || fail_empty(reading);
}

static bool frames_sample_anew(Reading *reading)
{
    ClipTiming timing;
    Clip *clip = clip_open(reading->bytes, &timing, reading->fault);
    bool sampled = clip && frames_sample(reading, clip);
    clip_close(clip);
    return sampled;
}

static bool frames_read(Reading *reading)
{
    Clip *clip = clip_open(reading->bytes, &reading->timing, reading->fault);
    bool stated = reading->timing.frame_count > 0;
    bool going = clip && (stated || frames_count(reading, clip));
    if (going)
        reading->sampling = sampling_choose(reading->timing.frame_count, reading->timing.frames_per_second);
    going = going && (!stated || frames_sample(reading, clip));
    clip_close(clip);
    if (!going || (!stated && !frames_sample_anew(reading)))
        return false;
    /* The size of a tiny video depends on how many frames there turned out to be. */
    return size_equals(reading->target, target_size(reading)) || frames_sample_anew(reading);
}

bool video_read(Media *media, Text bytes, size_t max_pixels, Arena *arena, MediaFault fault)
{
    if (bytes.length > MAX_VIDEO_BYTES)
        return fail_media(fault, "video_too_large", "%s bytes, over the limit of %s; shorten or compress the video",
                          count_text(bytes.length).text, count_text(MAX_VIDEO_BYTES).text);
    Reading reading = {.bytes = bytes, .max_pixels = max_pixels, .arena = arena, .fault = fault};
    return frames_read(&reading) && frames_pair(media, reading.frames, reading.target, &reading.sampling,
                                                reading.timing.frames_per_second, arena, fault.error);
}

#else

bool video_read(Media *media, Text bytes, size_t max_pixels, Arena *arena, MediaFault fault)
{
    (void)media;
    (void)bytes;
    (void)max_pixels;
    (void)arena;
    return fail_media(fault, "video_unsupported", "this build cannot read videos; build with -DDECISOR_MEDIA=ON");
}

#endif
