#include "media/sampling.h"

#include <math.h>

enum { SAMPLES_PER_SECOND = 2, MIN_SAMPLED_FRAMES = 4 };

Sampling sampling_choose(size_t frame_count, double frames_per_second)
{
    size_t wanted = (size_t)((double)frame_count / frames_per_second * SAMPLES_PER_SECOND);
    wanted = size_min(size_max(wanted, MIN_SAMPLED_FRAMES), MAX_SAMPLED_FRAMES);
    Sampling sampling = {.count = size_min(wanted, frame_count)};
    for (size_t k = 1; k < sampling.count; k++) {
        double step = (double)(frame_count - 1) / (double)(sampling.count - 1);
        sampling.indices[k] = (size_t)nearbyint((double)k * step);
    }
    return sampling;
}

double sampling_pair_seconds(const Sampling *sampling, size_t pair, double frames_per_second)
{
    double first = (double)sampling->indices[2 * pair];
    double second = (double)sampling->indices[size_min(2 * pair + 1, sampling->count - 1)];
    return (first / frames_per_second + second / frames_per_second) / 2;
}

bool frames_pair(Media *media, const uint8_t *const *frames, Size size, const Sampling *sampling,
                 double frames_per_second, Arena *arena, Error *error)
{
    size_t last = sampling->count - 1, pair_count = last / 2 + 1;
    MediaUnit *units = arena_array(arena, MediaUnit, pair_count);
    if (!units)
        return fail_memory(error);
    for (size_t pair = 0; pair < pair_count; pair++) {
        units[pair] = (MediaUnit){
            .width = size.width,
            .height = size.height,
            .frames = {frames[2 * pair], frames[size_min(2 * pair + 1, last)]},
            .seconds = sampling_pair_seconds(sampling, pair, frames_per_second),
        };
        media_unit_seal(&units[pair]);
    }
    *media = (Media){.is_video = true, .units = units, .unit_count = pair_count};
    return true;
}
