#include "media/container.h"

#include "media/bytes.h"

enum { TRANSPORT_PACKET_BYTES = 188 };
enum { ELEMENT_SEGMENT = 0x18538067, ELEMENT_CLUSTER = 0x1f43b675 };

typedef enum { WHOLE, OPEN_ENDED, CUT, DAMAGED } ContainerState;

static bool box_is_one_of(Text bytes, size_t box, const char *names)
{
    for (; *names; names += 4)
        if (bytes_match(bytes, box + 4, names, 4))
            return true;
    return false;
}

static bool box_has_name(Text bytes, size_t box)
{
    for (size_t at = box + 4; at < box + 8; at++)
        if (bytes.data[at] < ' ' || bytes.data[at] > '~')
            return false;
    return true;
}

/* MP4 and QuickTime are a row of boxes. Phones append other data, so only the boxes that matter must be whole; but
 * among fragments, what is not a box has replaced some. */
static ContainerState boxes_check(Text bytes)
{
    bool in_fragments = false;
    for (size_t at = 0; at + 8 <= bytes.length;) {
        uint64_t length = bytes_number(bytes, at, 4, true);
        if (length == 1)
            length = bytes_number(bytes, at + 8, 8, true);
        if (in_fragments && !box_has_name(bytes, at))
            return DAMAGED;
        if (length < 8) /* 0 runs to the end of the file */
            break;
        if (length > bytes.length - at)
            return box_is_one_of(bytes, at, "moovmoofmdat") ? CUT : WHOLE;
        in_fragments = box_is_one_of(bytes, at, "moof") || (in_fragments && !box_is_one_of(bytes, at, "mfra"));
        at += (size_t)length;
    }
    return WHOLE;
}

/* The first set bit of a Matroska name or length gives its width in bytes. */
static size_t number_width(Text bytes, size_t at)
{
    uint64_t first = bytes_number(bytes, at, 1, true);
    size_t width = 1;
    while (width < 8 && first < (0x100U >> width))
        width++;
    return width;
}

/* Names of 4 bytes are those of a file's and a segment's children; the others, a cluster's and padding. */
static bool element_is_known(uint64_t name)
{
    static const uint32_t names[] = {0x1a45dfa3, ELEMENT_SEGMENT,
                                     0x114d9b74, 0x1549a966,
                                     0x1654ae6b, 0x1c53bb6b,
                                     0x1941a469, 0x1043a770,
                                     0x1254c367, ELEMENT_CLUSTER,
                                     0xe7,       0x5854,
                                     0xa7,       0xab,
                                     0xa3,       0xa0,
                                     0xaf,       0xbf,
                                     0xec};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (name == names[i])
            return true;
    return false;
}

/* Matroska is a header element and a segment element, whose clusters hold the frames. Each has a name, then a length,
 * which a live recording leaves open, as all ones. */
static ContainerState elements_check(Text bytes)
{
    ContainerState at_end = CUT;
    for (size_t at = 0, end = bytes.length; at < end;) {
        size_t name_width = number_width(bytes, at), width = number_width(bytes, at + name_width);
        uint64_t name = bytes_number(bytes, at, name_width, true), open = (UINT64_C(1) << (7 * width)) - 1;
        uint64_t length = bytes_number(bytes, at + name_width, width, true) & open;
        at += name_width + width;
        if (at <= end && !element_is_known(name))
            return DAMAGED;
        bool is_entered = name == ELEMENT_SEGMENT || name == ELEMENT_CLUSTER;
        if (at > end || (length > end - at && !(is_entered && (length == open || at_end == OPEN_ENDED))))
            return at_end == WHOLE ? DAMAGED : at_end;
        if (name == ELEMENT_SEGMENT && at_end == CUT) {
            at_end = length == open ? OPEN_ENDED : WHOLE;
            end = length == open ? end : at + (size_t)length;
        }
        at += is_entered ? 0 : (size_t)length;
    }
    return at_end;
}

/* Each packet starts with the same byte. Camcorders put a time of 4 bytes before it. */
static bool is_transport_stream(Text bytes, size_t prefix)
{
    for (size_t packet = 0; packet < 3; packet++)
        if (!bytes_match(bytes, prefix + packet * (prefix + TRANSPORT_PACKET_BYTES), "G", 1))
            return false;
    return true;
}

static ContainerState packets_check(Text bytes, size_t prefix)
{
    for (size_t at = prefix; at < bytes.length; at += prefix + TRANSPORT_PACKET_BYTES)
        if (bytes.data[at] != 'G')
            return DAMAGED;
    return bytes.length % (prefix + TRANSPORT_PACKET_BYTES) == 0 ? OPEN_ENDED : CUT;
}

static bool container_accept(Container *container, const char *demuxer, ContainerState condition, MediaFault fault)
{
    *container = (Container){demuxer, condition == OPEN_ENDED};
    if (condition == DAMAGED)
        return fail_media(fault, "video_malformed", "the video is damaged: part of the file is lost; copy it again");
    return condition != CUT || fail_media(fault, "video_malformed", "the video is cut short");
}

bool container_identify(Container *container, Text bytes, MediaFault fault)
{
    if (bytes_match(bytes, 0, "\x1a\x45\xdf\xa3", 4))
        return container_accept(container, "matroska", elements_check(bytes), fault);
    if (box_is_one_of(bytes, 0, "ftypmoovmdatwidefreeskippnot"))
        return container_accept(container, "mov", boxes_check(bytes), fault);
    for (size_t prefix = 0; prefix <= 4; prefix += 4)
        if (is_transport_stream(bytes, prefix))
            return container_accept(container, "mpegts", packets_check(bytes, prefix), fault);
    return fail_media(fault, "video_format",
                      "not an MP4, WebM, QuickTime, Matroska or MPEG-TS video; convert it to one of these");
}
