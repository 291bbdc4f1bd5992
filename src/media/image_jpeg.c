/* JPEG through libjpeg-turbo with its defaults, which are Pillow's. Left alone, the library prints, ends the process on
 * an error, and paints missing data grey; the handlers here turn all that into a jump out of the call. */
#include "media/image.h"

#ifdef DECISOR_WITH_MEDIA

#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

#include <jerror.h>

/* Each scan of a progressive file costs a pass over the picture, and can be a few bytes long. Encoders write about 10.
 */
enum { MAX_SCANS = 256 };

typedef struct {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    MediaFault fault;
} Reader;

static void on_error(j_common_ptr jpeg)
{
    Reader *reader = jpeg->client_data;
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    if (jpeg->err->msg_code == JERR_OUT_OF_MEMORY)
        (void)fail_memory(reader->fault.error);
    else if (jpeg->err->msg_code != JERR_IMAGE_TOO_BIG ||
             size_check((Size){reader->jpeg.image_width, reader->jpeg.image_height}, false, reader->fault))
        (void)fail_media(reader->fault, "image_malformed", "the JPEG image is cut short or damaged (%s)", message);
    longjmp(reader->escape, 1);
}

/* A negative level is a warning. The ones let through are quirks of cameras and editors that lose no pixels. */
static void on_message(j_common_ptr jpeg, int level)
{
    int code = jpeg->err->msg_code;
    bool harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
                    code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !harmless)
        on_error(jpeg);
}

static void on_progress(j_common_ptr jpeg)
{
    Reader *reader = jpeg->client_data;
    if (reader->jpeg.input_scan_number <= MAX_SCANS)
        return;
    (void)fail_media(reader->fault, "image_malformed", "the JPEG image has over %d scans; save it again", MAX_SCANS);
    longjmp(reader->escape, 1);
}

/* Pillow takes every CMYK file as Adobe writes them, with 255 for no ink, and uses no profile. */
static void inks_convert(const uint8_t *inks, uint8_t *pixels, size_t width)
{
    for (size_t x = 0; x < width; x++) {
        int light = inks[4 * x + 3];
        for (size_t channel = 0; channel < 3; channel++)
            pixels[3 * x + channel] = (uint8_t)(light - ((255 - inks[4 * x + channel]) * light + 127) / 255);
    }
}

static bool pixels_read(Reader *reader, Picture *picture, Text bytes)
{
    j_decompress_ptr jpeg = &reader->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &reader->progress;
    jpeg_mem_src(jpeg, (const unsigned char *)bytes.data, bytes.length);
    jpeg_read_header(jpeg, TRUE);
    Size size = {jpeg->image_width, jpeg->image_height};
    if (!size_check(size, false, reader->fault) || !picture_allocate(picture, size, reader->fault.error))
        return false;

    JSAMPARRAY inks = NULL;
    if (jpeg->out_color_space == JCS_CMYK)
        inks = jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, 4 * jpeg->image_width, 1);
    else
        jpeg->out_color_space = JCS_RGB;
    jpeg_start_decompress(jpeg);
    for (size_t y = 0; y < size.height; y++) {
        JSAMPROW row = picture->pixels + 3 * y * size.width;
        jpeg_read_scanlines(jpeg, inks ? inks : &row, 1);
        if (inks)
            inks_convert(inks[0], row, size.width);
    }
    jpeg_finish_decompress(jpeg);
    return true;
}

static bool pixels_try(Reader *reader, Picture *picture, Text bytes)
{
    if (setjmp(reader->escape))
        return false;
    return pixels_read(reader, picture, bytes);
}

bool image_decode_jpeg(Picture *picture, Text bytes, MediaFault fault)
{
    Reader reader = {.progress.progress_monitor = on_progress, .fault = fault};
    reader.jpeg.err = jpeg_std_error(&reader.errors);
    reader.jpeg.client_data = &reader;
    reader.errors.error_exit = on_error;
    reader.errors.emit_message = on_message;
    bool decoded = pixels_try(&reader, picture, bytes);
    jpeg_destroy_decompress(&reader.jpeg);
    return decoded;
}

#endif
