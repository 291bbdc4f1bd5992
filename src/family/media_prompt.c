#include "family/media_prompt.h"

#define START "<|vision_start|>"
#define END "<|vision_end|>"
#define IMAGE_PAD "<|image_pad|>"
#define VIDEO_PAD "<|video_pad|>"

/* The reference finds media by config.json's ids, and we do by the tokenizer's, so the two must agree. */
static bool marker_find(Family *family, const char *text, const char *field, uint32_t *id, Error *error)
{
    if (!family_find_token(family, text, id, error))
        return false;
    family->reads_media &= *id != NO_TOKEN;
    const Json *declared = json_get(family->package->config, field);
    uint64_t number = 0;
    return *id == NO_TOKEN || json_is_missing(declared) || (json_to_uint64(declared, &number) && number == *id) ||
           fail(error, DECISOR_ERROR_MODEL, "config.json: %s must be %u, the tokenizer's id of %s", field, *id, text);
}

bool media_prompt_open(Family *family, Error *error)
{
    uint32_t id = NO_TOKEN;
    family->reads_media = true;
    return marker_find(family, START, "vision_start_token_id", &id, error) &&
           marker_find(family, END, "vision_end_token_id", &id, error) &&
           marker_find(family, IMAGE_PAD, "image_token_id", &family->image_pad, error) &&
           marker_find(family, VIDEO_PAD, "video_token_id", &family->video_pad, error);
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
