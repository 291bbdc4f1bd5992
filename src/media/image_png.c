/* PNG through libpng, which reports a fault by jumping out of the call. */
#include "media/image.h"

#ifdef DECISOR_WITH_MEDIA

#include <png.h>
#include <stdlib.h>

typedef struct {
    Text rest;
    MediaFault fault;
    bool out_of_memory;
} Reader;

static void on_error(png_structp png, png_const_charp message)
{
    Reader *reader = png_get_error_ptr(png);
    if (reader->out_of_memory)
        (void)fail_memory(reader->fault.error);
    else
        (void)fail_media(reader->fault, "image_malformed", "the PNG image is cut short or damaged (%s)", message);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, png_const_charp message)
{
    (void)png;
    (void)message;
}

static png_voidp on_allocate(png_structp png, png_alloc_size_t bytes)
{
    void *memory = malloc(bytes);
    if (!memory)
        ((Reader *)png_get_mem_ptr(png))->out_of_memory = true;
    return memory;
}

static void on_free(png_structp png, png_voidp memory)
{
    (void)png;
    free(memory);
}

static void on_read(png_structp png, png_bytep bytes, size_t length)
{
    Reader *reader = png_get_io_ptr(png);
    if (length > reader->rest.length)
        png_error(png, "it ends early");
    memcpy(bytes, reader->rest.data, length);
    reader->rest = (Text){reader->rest.data + length, reader->rest.length - length};
}

/* Pillow clips 16-bit grey where it scales everything else. Each row starts with its two-byte samples. */
static void grey_clip(Picture picture)
{
    for (size_t y = 0; y < picture.size.height; y++) {
        uint8_t *row = picture.pixels + 3 * y * picture.size.width;
        for (size_t x = picture.size.width; x-- > 0;)
            memset(row + 3 * x, row[2 * x] ? 255 : row[2 * x + 1], 3);
    }
}

static bool pixels_read(png_structp png, png_infop info, Picture *picture, Reader *reader)
{
    png_set_read_fn(png, reader, on_read);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX); /* ours give the better message */
    png_set_crc_action(png, PNG_CRC_ERROR_QUIT, PNG_CRC_ERROR_QUIT);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1); /* text and profiles are never inflated */
    png_read_info(png, info);
    Size size = {png_get_image_width(png, info), png_get_image_height(png, info)};
    if (!size_check(size, false, reader->fault) || !picture_allocate(picture, size, reader->fault.error))
        return false;

    bool deep_grey = png_get_color_type(png, info) == PNG_COLOR_TYPE_GRAY && png_get_bit_depth(png, info) == 16;
    if (!deep_grey) {
        png_set_expand(png);
        png_set_strip_16(png);
        png_set_strip_alpha(png);
        png_set_gray_to_rgb(png);
    }
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    if (png_get_rowbytes(png, info) != (deep_grey ? 2 : 3) * size.width)
        png_error(png, "unexpected pixel layout");
    for (int pass = 0; pass < passes; pass++)
        for (size_t y = 0; y < size.height; y++)
            png_read_row(png, picture->pixels + 3 * y * size.width, NULL);
    png_read_end(png, NULL);
    if (deep_grey)
        grey_clip(*picture);
    return true;
}

static bool pixels_try(png_structp png, png_infop info, Picture *picture, Reader *reader)
{
    if (setjmp(png_jmpbuf(png)))
        return false;
    return pixels_read(png, info, picture, reader);
}

bool image_decode_png(Picture *picture, Text bytes, MediaFault fault)
{
    Reader reader = {.rest = bytes, .fault = fault};
    png_structp png =
        png_create_read_struct_2(PNG_LIBPNG_VER_STRING, &reader, on_error, on_warning, &reader, on_allocate, on_free);
    png_infop info = png ? png_create_info_struct(png) : NULL;
    bool decoded = info ? pixels_try(png, info, picture, &reader) : fail_memory(fault.error);
    png_destroy_read_struct(&png, &info, NULL);
    return decoded;
}

#endif
