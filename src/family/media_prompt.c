#include "family/media_prompt.h"

#define START "<|vision_start|>"
#define END "<|vision_end|>"
#define IMAGE_PAD "<|image_pad|>"
#define VIDEO_PAD "<|video_pad|>"

bool media_prompt_open(Family *family, Error *error)
{
    uint32_t start = NO_TOKEN;
    uint32_t end = NO_TOKEN;
    bool ok = family_find_token(family, START, &start, error) && family_find_token(family, END, &end, error) &&
              family_find_token(family, IMAGE_PAD, &family->image_pad, error) &&
              family_find_token(family, VIDEO_PAD, &family->video_pad, error);
    family->reads_media =
        ok && start != NO_TOKEN && end != NO_TOKEN && family->image_pad != NO_TOKEN && family->video_pad != NO_TOKEN;
    return ok;
}

/* As "%.1f" prints it, but with a point whatever the host program's locale. */
static void seconds_write(Buffer *text, double seconds)
{
    Buffer printed = {0};
    buffer_printf(&printed, "%.1f", seconds);
    if (!printed.failed)
        buffer_printf(text, "<%.*s.%c seconds>", (int)strspn(printed.data, "0123456789"), printed.data,
                      printed.data[printed.length - 1]);
    text->failed |= printed.failed;
    buffer_free(&printed);
}

size_t media_prompt_write(Buffer *text, const Media *media, size_t count, PromptUnit *units)
{
    size_t missing = 0;
    for (const Media *item = media; item < media + count; item++) {
        buffer_append_string(text, START);
        for (const MediaUnit *unit = item->units; unit < item->units + item->unit_count; unit++) {
            if (item->is_video)
                seconds_write(text, unit->seconds);
            buffer_append_string(text, item->is_video ? START VIDEO_PAD END : IMAGE_PAD);
            units++->unit = unit;
            missing += media_unit_tokens(unit) - 1;
        }
        buffer_append_string(text, END);
    }
    return missing;
}

static bool is_pad(const Family *family, uint32_t id)
{
    return id == family->image_pad || id == family->video_pad;
}

size_t media_prompt_count_pads(const Family *family, const TokenList *ids)
{
    size_t count = 0;
    for (size_t i = 0; i < ids->count; i++)
        count += is_pad(family, ids->ids[i]);
    return count;
}

void media_prompt_expand(const Family *family, const TokenList *ids, PromptUnit *units, uint32_t *expanded)
{
    size_t length = 0;
    for (size_t i = 0; i < ids->count; i++) {
        size_t repeats = 1;
        if (is_pad(family, ids->ids[i])) {
            units->first = length;
            repeats = media_unit_tokens(units++->unit);
        }
        while (repeats-- > 0)
            expanded[length++] = ids->ids[i];
    }
}
