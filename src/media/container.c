/* Recognises the containers that we accept, so that FFmpeg never guesses: among its hundreds of formats are playlists
 * that name other files. It also plays a cut file as far as it goes, so stated lengths are checked here. */
#include "media/video.h"

enum { TRANSPORT_PACKET_BYTES = 188 };

static bool box_is_one_of(Text bytes, size_t box, const char *names)
{
    for (; *names; names += 4)
        if (bytes_match(bytes, box + 4, names, 4))
            return true;
    return false;
}

/* MP4 and QuickTime are a row of boxes. Phones append other data, so only the boxes that matter must be whole. */
static bool boxes_are_whole(Text bytes)
{
    for (size_t at = 0; at + 8 <= bytes.length;) {
        uint64_t length = bytes_number(bytes, at, 4, true);
        if (length == 1)
            length = bytes_number(bytes, at + 8, 8, true);
        if (length < 8) /* 0 runs to the end of the file */
            break;
        if (length > bytes.length - at)
            return !box_is_one_of(bytes, at, "moovmoofmdat");
        at += (size_t)length;
    }
    return true;
}

/* Matroska is a header element and a segment element. Each has a 4-byte name, then a length whose first set bit gives
 * its width; a live recording leaves the length open, as all ones. */
static bool elements_are_whole(Text bytes)
{
    size_t at = 0;
    for (int element = 0; element < 2; element++) {
        uint64_t first = bytes_number(bytes, at + 4, 1, true);
        size_t width = 1;
        while (width < 8 && first < (0x100U >> width))
            width++;
        uint64_t open = (UINT64_C(1) << (7 * width)) - 1, length = bytes_number(bytes, at + 4, width, true) & open;
        at += 4 + width;
        if (length == open)
            return true;
        if (at > bytes.length || length > bytes.length - at)
            return false;
        at += (size_t)length;
    }
    return true;
}

/* Each packet starts with the same byte. Camcorders put a time of 4 bytes before it. */
static bool is_transport_stream(Text bytes, size_t prefix)
{
    for (size_t packet = 0; packet < 3; packet++)
        if (!bytes_match(bytes, prefix + packet * (prefix + TRANSPORT_PACKET_BYTES), "G", 1))
            return false;
    return true;
}

static const char *demuxer_if_whole(const char *demuxer, bool is_whole, MediaFault fault)
{
    return is_whole || fail_media(fault, "video_malformed", "the video is cut short") ? demuxer : NULL;
}

const char *container_identify(Text bytes, MediaFault fault)
{
    if (bytes_match(bytes, 0, "\x1a\x45\xdf\xa3", 4))
        return demuxer_if_whole("matroska", elements_are_whole(bytes), fault);
    if (box_is_one_of(bytes, 0, "ftypmoovmdatwidefreeskippnot"))
        return demuxer_if_whole("mov", boxes_are_whole(bytes), fault);
    for (size_t prefix = 0; prefix <= 4; prefix += 4)
        if (is_transport_stream(bytes, prefix))
            return demuxer_if_whole("mpegts", bytes.length % (prefix + TRANSPORT_PACKET_BYTES) == 0, fault);
    (void)fail_media(fault, "video_format",
                     "not an MP4, WebM, QuickTime, Matroska or MPEG-TS video; convert it to one of these");
    return NULL;
}
