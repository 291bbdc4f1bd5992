/* WebP through libwebp. A still image is read as an animation of one frame, and an animation gives its first frame on a
 * black canvas. */
#include "media/image.h"

#ifdef DECISOR_WITH_MEDIA

#include <webp/decode.h>
#include <webp/demux.h>

static bool fail_damaged(MediaFault fault)
{
    return fail_media(fault, "image_malformed", "the WebP image is cut short or damaged");
}

static bool frame_decode(Picture canvas, const WebPIterator *frame, MediaFault fault)
{
    WebPDecoderConfig config;
    if (!WebPInitDecoderConfig(&config))
        return fail(fault.error, DECISOR_ERROR_SYSTEM, "libwebp is not the version that this program was built for");
    size_t left = (size_t)frame->x_offset, top = (size_t)frame->y_offset;
    if (left + (size_t)frame->width > canvas.size.width || top + (size_t)frame->height > canvas.size.height)
        return fail_damaged(fault);
    size_t start = 3 * (top * canvas.size.width + left);
    config.output.colorspace = MODE_RGB;
    config.output.is_external_memory = 1;
    config.output.u.RGBA =
        (WebPRGBABuffer){canvas.pixels + start, (int)(3 * canvas.size.width), 3 * size_area(canvas.size) - start};
    VP8StatusCode status = WebPDecode(frame->fragment.bytes, frame->fragment.size, &config);
    WebPFreeDecBuffer(&config.output);
    if (status == VP8_STATUS_OUT_OF_MEMORY)
        return fail_memory(fault.error);
    return status == VP8_STATUS_OK || fail_damaged(fault);
}

bool image_decode_webp(Picture *picture, Text bytes, MediaFault fault)
{
    WebPData data = {(const uint8_t *)bytes.data, bytes.length};
    int width = 0, height = 0;
    if (!WebPGetInfo(data.bytes, data.size, &width, &height))
        return fail_damaged(fault);
    Size size = {(size_t)width, (size_t)height};
    if (!size_check(size, false, fault) || !picture_allocate(picture, size, fault.error))
        return false;
    WebPDemuxer *demuxer = WebPDemux(&data);
    WebPIterator frame = {0};
    bool found = demuxer && WebPDemuxGetFrame(demuxer, 1, &frame);
    bool decoded = found ? frame_decode(*picture, &frame, fault) : fail_damaged(fault);
    WebPDemuxReleaseIterator(&frame);
    WebPDemuxDelete(demuxer);
    return decoded;
}

#endif
