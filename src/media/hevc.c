#include "media/hevc.h"

#include "media/bytes.h"

enum { FIRST_OTHER_TYPE = 32 /* those below are slices */, ZEROS = 32 };

bool hevc_is_zeroed(Text units, size_t length_bytes)
{
    static const char zeros[ZEROS];
    for (size_t at = 0; at + length_bytes < units.length;) {
        uint64_t length = bytes_number(units, at, length_bytes, true);
        at += length_bytes;
        if (length > units.length - at)
            break;
        if (length == 0) /* padding may follow the last unit */
            return at == length_bytes;
        if ((uint8_t)units.data[at] >> 1 < FIRST_OTHER_TYPE && memmem(units.data + at, (size_t)length, zeros, ZEROS))
            return true;
        at += (size_t)length;
    }
    return false;
}
