#include "media/exif.h"

#include "media/bytes.h"
#include "media/image.h"

enum { TAG_ORIENTATION = 0x112, TYPE_SHORT = 3, TYPE_LONG = 4, ENTRY_BYTES = 12 };
enum { MARKER_SCAN = 0xda, MARKER_APP1 = 0xe1, MARKER_FILL = 0xff };

/* Empty when the part does not lie inside `bytes`. */
static Text bytes_part(Text bytes, size_t offset, uint64_t length)
{
    bool inside = offset <= bytes.length && length <= bytes.length - offset;
    return inside ? (Text){bytes.data + offset, (size_t)length} : (Text){0};
}

static Text exif_in_jpeg(Text bytes)
{
    for (size_t at = 2; bytes_match(bytes, at, "\xff", 1);) {
        uint64_t marker = bytes_number(bytes, at + 1, 1, true), length = bytes_number(bytes, at + 2, 2, true);
        if (marker == MARKER_SCAN || length < 2)
            break;
        if (marker == MARKER_APP1 && bytes_match(bytes, at + 4, "Exif\0", 6))
            return bytes_part(bytes, at + 4, length - 2);
        at += marker == MARKER_FILL ? 1 : 2 + (size_t)length;
    }
    return (Text){0};
}

/* A PNG chunk is length, name, content, checksum; a WebP chunk is name, length, content padded to an even length. */
static Text exif_in_chunks(Text bytes, bool is_png)
{
    for (size_t at = is_png ? 8 : 12; at + 8 <= bytes.length;) {
        uint64_t length = bytes_number(bytes, is_png ? at : at + 4, 4, is_png);
        if (length > bytes.length)
            break;
        if (is_png ? bytes_match(bytes, at + 4, "eXIf", 4) : bytes_match(bytes, at, "EXIF", 4))
            return bytes_part(bytes, at + 8, length);
        at += (size_t)(8 + length + (is_png ? 4 : length % 2));
    }
    return (Text){0};
}

static int exif_orientation(Text exif)
{
    if (bytes_match(exif, 0, "Exif\0", 6))
        exif = bytes_part(exif, 6, exif.length - 6);
    bool big_endian = bytes_match(exif, 0, "MM\0*", 4);
    if (!big_endian && !bytes_match(exif, 0, "II*", 4))
        return 1;
    size_t directory = (size_t)bytes_number(exif, 4, 4, big_endian);
    size_t count = (size_t)bytes_number(exif, directory, 2, big_endian);
    for (size_t i = 0; i < count; i++) {
        Text entry = bytes_part(exif, directory + 2 + i * ENTRY_BYTES, ENTRY_BYTES);
        uint64_t type = bytes_number(entry, 2, 2, big_endian);
        if (bytes_number(entry, 0, 2, big_endian) != TAG_ORIENTATION || (type != TYPE_SHORT && type != TYPE_LONG))
            continue;
        uint64_t value = bytes_number(entry, 8, type == TYPE_SHORT ? 2 : 4, big_endian);
        return value >= 1 && value <= 8 ? (int)value : 1;
    }
    return 1;
}

int image_orientation(Text bytes)
{
    ImageFormat format = image_format(bytes);
    if (format != IMAGE_JPEG && format != IMAGE_PNG && format != IMAGE_WEBP)
        return 1;
    return exif_orientation(format == IMAGE_JPEG ? exif_in_jpeg(bytes) : exif_in_chunks(bytes, format == IMAGE_PNG));
}
