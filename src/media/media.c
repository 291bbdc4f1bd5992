#include "media/media.h"

#include <stdio.h>

#include "media/image.h"
#include "media/video.h"

bool image_keep(Media *media, Canvas *canvas, int orientation, size_t max_pixels, Arena *arena, Error *error)
{
    Size source = canvas->source;
    Size size = size_for_image(orientation >= 5 ? (Size){source.height, source.width} : source, max_pixels);
    MediaUnit *unit = arena_array(arena, MediaUnit, 1);
    uint8_t *pixels = arena_allocate(arena, size_area(size), 3);
    if (!unit || !pixels)
        return fail_memory(error);
    if (!picture_turn(&canvas->picture, orientation, error) ||
        !picture_resize(canvas->picture, (Picture){size, pixels}, error))
        return false;
    *unit = (MediaUnit){.width = size.width, .height = size.height, .frames = {pixels, pixels}};
    media_unit_seal(unit);
    *media = (Media){.units = unit, .unit_count = 1};
    return true;
}

bool media_read(Media *media, bool is_video, Text bytes, MediaOptions options, Arena *arena, const char **reason,
                Error *error)
{
    MediaFault fault = {reason, error};
    *media = (Media){.is_video = is_video};
    if (is_video)
        return video_read(media, bytes, options, arena, fault);
    Canvas canvas = {.raw = options.raw};
    int tag = options.raw && !options.upright ? 1 : image_orientation(bytes);
    bool done =
        image_decode(&canvas, bytes, fault) &&
        image_keep(media, &canvas, canvas.orientation ? canvas.orientation : tag, options.max_pixels, arena, error);
    canvas_free(&canvas);
    return done;
}

bool media_is_supported(bool is_video)
{
    (void)is_video;
#if defined(DECISOR_WITH_MEDIA)
    return true;
#elif defined(__EMSCRIPTEN__)
    return !is_video; /* the browser decodes images */
#else
    return false;
#endif
}

void media_unit_seal(MediaUnit *unit)
{
    size_t bytes = 3 * unit->width * unit->height;
    Digest first = sha256_of(unit->frames[0], bytes);
    Digest second = unit->frames[1] == unit->frames[0] ? first : sha256_of(unit->frames[1], bytes);
    char summary[192];
    int length = snprintf(summary, sizeof summary, "%zu %zu %s %s", unit->width, unit->height, first.hex, second.hex);
    unit->digest = sha256_of(summary, (size_t)length);
}
