/* Anything unexpected ends the reading here, and is left for libheif to refuse. */
#include "media/heif_boxes.h"

#include "media/bytes.h"
#include "media/hevc.h"

enum { MAX_ITEM_ID = 65535 };

typedef struct {
    const char *name; /* its 4 letters, in the file */
    Text content;
} Box;

typedef struct {
    char *file;
    size_t length;
    uint64_t primary;
    bool is_grid;
    uint8_t is_hevc[MAX_ITEM_ID / 8 + 1]; /* a bit an item */
    HeifLayout layout;
} BoxReader;

static Text bytes_skip(Text bytes, size_t count)
{
    return count < bytes.length ? (Text){bytes.data + count, bytes.length - count} : (Text){0};
}

static uint64_t number_take(Text *rest, size_t length)
{
    uint64_t number = bytes_number(*rest, 0, length, true);
    *rest = bytes_skip(*rest, length);
    return number;
}

/* The version, which starts the content of most boxes, ahead of 3 bytes of flags. */
static unsigned version_take(Text *rest)
{
    return (unsigned)(number_take(rest, 4) >> 24);
}

static bool box_take(Text *rest, Box *box)
{
    uint64_t length = bytes_number(*rest, 0, 4, true);
    size_t head = length == 1 ? 16 : 8;
    length = length == 1 ? bytes_number(*rest, 8, 8, true) : length == 0 ? rest->length : length;
    if (length < head || length > rest->length)
        return false;
    *box = (Box){rest->data + 4, {rest->data + head, (size_t)length - head}};
    *rest = bytes_skip(*rest, (size_t)length);
    return true;
}

static bool box_is(Box box, const char *name)
{
    return memcmp(box.name, name, 4) == 0;
}

static Text box_find(Text rest, const char *name)
{
    for (Box box; box_take(&rest, &box);)
        if (box_is(box, name))
            return box.content;
    return (Text){0};
}

static char *editable(const BoxReader *reader, const char *place)
{
    return reader->file + (place - reader->file);
}

static void items_read(BoxReader *reader, Text rest)
{
    (void)number_take(&rest, version_take(&rest) == 0 ? 2 : 4); /* the count */
    for (Box box; box_take(&rest, &box);) {
        Text entry = box.content;
        unsigned version = version_take(&entry);
        uint64_t id = number_take(&entry, version == 2 ? 2 : 4);
        if (version < 2)
            continue;
        reader->is_grid |= id == reader->primary && bytes_match(entry, 2, "grid", 4);
        if (bytes_match(entry, 2, "hvc1", 4) && id <= MAX_ITEM_ID)
            reader->is_hevc[id / 8] |= (uint8_t)(1 << id % 8);
        *editable(reader, box.content.data + 3) &= (char)~1; /* the flag that hides it */
    }
}

static void references_read(BoxReader *reader, Text rest)
{
    size_t id_bytes = reader->layout.id_bytes = version_take(&rest) == 0 ? 2 : 4;
    for (Box box; box_take(&rest, &box);) {
        Text targets = box.content;
        uint64_t source = number_take(&targets, id_bytes), count = number_take(&targets, 2);
        if (box_is(box, "dimg") && source == reader->primary && reader->is_grid && count * id_bytes == targets.length)
            reader->layout.tiles = targets;
        if (box_is(box, "cdsc") || box_is(box, "thmb") || (box_is(box, "auxl") && count != 1))
            memcpy(editable(reader, box.name), "skip", 4);
    }
}

static void property_apply(BoxReader *reader, Transform *transform, Box property)
{
    uint64_t value = bytes_number(property.content, 0, 1, true);
    reader->layout.is_cropped |= box_is(property, "clap");
    if (box_is(property, "imir"))
        *(value & 1 ? &transform->flips_across : &transform->flips_down) ^= true;
    for (uint64_t quarter = 0; box_is(property, "irot") && quarter < (value & 3); quarter++) /* anticlockwise */
        *transform = (Transform){!transform->transposes, transform->flips_down, !transform->flips_across};
}

/* Each item lists its properties in the order in which they apply, by their places from 1, after a bit of its own. */
static void properties_read(BoxReader *reader, Text boxes)
{
    Text rest = box_find(boxes, "ipma");
    size_t place_bytes = bytes_number(rest, 3, 1, true) & 1 ? 2 : 1, id_bytes = version_take(&rest) == 0 ? 2 : 4;
    (void)number_take(&rest, 4);
    while (rest.length > 0 && number_take(&rest, id_bytes) != reader->primary) {
        size_t count = (size_t)number_take(&rest, 1);
        rest = bytes_skip(rest, count * place_bytes);
    }
    Transform transform = {0};
    for (uint64_t count = number_take(&rest, 1); count > 0; count--) {
        uint64_t place = number_take(&rest, place_bytes) & ((1U << (8 * place_bytes - 1)) - 1);
        Text properties = box_find(boxes, "ipco");
        for (Box property; place > 0 && box_take(&properties, &property);)
            if (--place == 0)
                property_apply(reader, &transform, property);
    }
    reader->layout.orientation = transform_orientation(transform);
}

/* Extents can overlap, so no more is searched than the file holds. */
static void locations_read(BoxReader *reader, Text rest)
{
    unsigned version = version_take(&rest), widths = (unsigned)number_take(&rest, 2);
    size_t offset_bytes = widths >> 12, length_bytes = widths >> 8 & 15, base_bytes = widths >> 4 & 15;
    size_t index_bytes = version > 0 ? widths & 15 : 0, id_bytes = version < 2 ? 2 : 4, budget = reader->length;
    for (uint64_t items = number_take(&rest, id_bytes); items > 0 && rest.length > 0 && length_bytes > 0; items--) {
        uint64_t id = number_take(&rest, id_bytes), method = version > 0 ? number_take(&rest, 2) & 15 : 0;
        bool is_hevc = method == 0 && id <= MAX_ITEM_ID && reader->is_hevc[id / 8] >> id % 8 & 1;
        (void)number_take(&rest, 2);
        uint64_t base = number_take(&rest, base_bytes);
        for (uint64_t extents = number_take(&rest, 2); extents > 0 && rest.length > 0; extents--) {
            (void)number_take(&rest, index_bytes);
            uint64_t offset = base + number_take(&rest, offset_bytes), length = number_take(&rest, length_bytes);
            if (!is_hevc || offset > reader->length || length > reader->length - offset || length > budget)
                continue;
            budget -= (size_t)length;
            reader->layout.is_zeroed |= hevc_is_zeroed((Text){reader->file + offset, (size_t)length}, 4);
        }
    }
}

HeifLayout heif_boxes_prepare(char *file, size_t length)
{
    BoxReader reader = {.file = file, .length = length};
    Text meta = bytes_skip(box_find((Text){file, length}, "meta"), 4), primary = box_find(meta, "pitm");
    reader.primary = number_take(&primary, version_take(&primary) == 0 ? 2 : 4);
    items_read(&reader, box_find(meta, "iinf"));
    references_read(&reader, box_find(meta, "iref"));
    properties_read(&reader, box_find(meta, "iprp"));
    locations_read(&reader, box_find(meta, "iloc"));
    return reader.layout;
}
