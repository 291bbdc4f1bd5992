/* Decodes from the start without seeking, as the reference does. Each sampled frame is resized at once: 32 frames of
 * the largest size would take 800 MB. */
#include "media/video.h"

#ifdef DECISOR_WITH_MEDIA

#include "base/decimal.h"
#include "media/clip.h"

typedef struct {
    Text bytes;
    MediaOptions options;
    Arena *arena;
    MediaFault fault;
    ClipTiming timing;
    size_t decoded_count;
    Sampling sampling;
    Size source, target;
    const uint8_t *frames[MAX_SAMPLED_FRAMES];
} Reading;

static bool fail_empty(const Reading *reading)
{
    return fail_media(reading->fault, "video_malformed", "no frame of the video can be decoded");
}

/* Decodes the frames that are left, to count them and to find any damage. */
static bool frames_count(Reading *reading, Clip *clip)
{
    for (bool found = true; found; reading->decoded_count += found)
        if (!clip_check_length(clip, (double)reading->decoded_count) || !clip_advance(clip, &found))
            return false;
    return reading->decoded_count > 0 || fail_empty(reading);
}

static Size target_size(const Reading *reading)
{
    return size_for_video(reading->source, round_up(reading->sampling.count, 2), reading->options.max_pixels);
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
    for (reading->decoded_count = 0; kept < reading->sampling.count;) {
        bool found = false;
        if (!clip_advance(clip, &found))
            return false;
        if (!found)
            break;
        if (reading->decoded_count++ < reading->sampling.indices[kept])
            continue;
        Canvas canvas = {.raw = reading->options.raw};
        bool stored = clip_paint(clip, &canvas) && frame_keep(reading, kept++, canvas.picture);
        canvas_free(&canvas);
        if (!stored)
            return false;
    }
    reading->sampling.count = kept;
    return kept > 0 || fail_empty(reading);
}

static bool frames_sample_anew(Reading *reading)
{
    ClipTiming timing;
    Clip *clip = clip_open(reading->bytes, reading->options.raw, &timing, reading->fault);
    bool sampled = clip && frames_sample(reading, clip);
    clip_close(clip);
    return sampled;
}

/* A fragmented MP4 can state the count of its first fragment, and the authors' runtime then sees only that much. */
static bool count_is_understated(const Reading *reading)
{
    size_t stated = reading->timing.frame_count;
    return stated == 0 || (!reading->options.raw && reading->decoded_count > stated + stated / 10 + 1);
}

static bool frames_read(Reading *reading)
{
    Clip *clip = clip_open(reading->bytes, reading->options.raw, &reading->timing, reading->fault);
    bool stated = reading->timing.frame_count > 0;
    if (stated)
        reading->sampling = sampling_choose(reading->timing.frame_count, reading->timing.frames_per_second);
    bool going = clip && (!stated || frames_sample(reading, clip)) && frames_count(reading, clip);
    clip_close(clip);
    if (!going)
        return false;
    if (count_is_understated(reading)) {
        reading->sampling = sampling_choose(reading->decoded_count, reading->timing.frames_per_second);
        if (!frames_sample_anew(reading))
            return false;
    }
    /* The size of a tiny video depends on how many frames there turned out to be. */
    return size_equals(reading->target, target_size(reading)) || frames_sample_anew(reading);
}

bool video_read(Media *media, Text bytes, MediaOptions options, Arena *arena, MediaFault fault)
{
    if (bytes.length > MAX_VIDEO_BYTES)
        return fail_media(fault, "video_too_large", "%s bytes, over the limit of %s; shorten or compress the video",
                          count_text(bytes.length).text, count_text(MAX_VIDEO_BYTES).text);
    Reading reading = {.bytes = bytes, .options = options, .arena = arena, .fault = fault};
    return frames_read(&reading) && frames_pair(media, reading.frames, reading.target, &reading.sampling,
                                                reading.timing.frames_per_second, arena, fault.error);
}

#else

bool video_read(Media *media, Text bytes, MediaOptions options, Arena *arena, MediaFault fault)
{
    (void)media;
    (void)bytes;
    (void)options;
    (void)arena;
    return fail_media(fault, "video_unsupported", "this build cannot read videos; build with -DDECISOR_MEDIA=ON");
}

#endif
