#include "media/ffmpeg.h"

#ifdef DECISOR_WITH_MEDIA

/* Only the major version of our headers will do: we read the fields of FFmpeg's structures. */
static bool library_load(void **library, const char *name, MediaFault fault)
{
    *library = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
    return *library || fail_media(fault, "video_unsupported",
                                  "videos need FFmpeg's libraries, and %s cannot be loaded; install them (the ffmpeg "
                                  "package on Debian and Ubuntu), or send frames as images",
                                  name);
}

static bool symbol_load(void *library, const char *name, void *function, MediaFault fault)
{
    return lazy_symbol_load(library, name, function) ||
           fail_media(fault, "video_unsupported", "FFmpeg lacks %s; videos need version 4.4 or later", name);
}

#define LOAD(name) symbol_load(library, #name, (void *)&ffmpeg->name, fault)

/* FFmpeg has one log level for the process, and its demuxers cannot be silenced any other way. So the level is ours to
 * set only when we are the first to load it; a program that already uses FFmpeg keeps its own. */
static bool utilities_load(Ffmpeg *ffmpeg, MediaFault fault)
{
    const char *name = LIBRARY_NAME("avutil", LIBAVUTIL_VERSION_MAJOR);
    void *library = dlopen(name, RTLD_LAZY | RTLD_LOCAL | RTLD_NOLOAD);
    bool first = !library;
    if ((first && !library_load(&library, name, fault)) || !LOAD(av_log_set_level))
        return false;
    if (first)
        ffmpeg->av_log_set_level(AV_LOG_QUIET);
    return LOAD(av_dict_free) && LOAD(av_dict_get) && LOAD(av_dict_set_int) && LOAD(av_display_rotation_get) &&
           LOAD(av_frame_alloc) && LOAD(av_frame_free) && LOAD(av_frame_get_buffer) && LOAD(av_frame_unref) &&
           LOAD(av_free) && LOAD(av_malloc) && LOAD(av_opt_set_int) && LOAD(av_pix_fmt_desc_get) && LOAD(av_strdup);
}

static bool codecs_load(Ffmpeg *ffmpeg, MediaFault fault)
{
    void *library = NULL;
    return library_load(&library, LIBRARY_NAME("avcodec", LIBAVCODEC_VERSION_MAJOR), fault) && LOAD(av_packet_alloc) &&
           LOAD(av_packet_free) && LOAD(av_packet_unref) && LOAD(avcodec_alloc_context3) &&
           LOAD(avcodec_find_decoder) && LOAD(avcodec_find_decoder_by_name) && LOAD(avcodec_free_context) &&
           LOAD(avcodec_get_name) && LOAD(avcodec_open2) && LOAD(avcodec_parameters_to_context) &&
           LOAD(avcodec_receive_frame) && LOAD(avcodec_send_packet);
}

static bool formats_load(Ffmpeg *ffmpeg, MediaFault fault)
{
    void *library = NULL;
    return library_load(&library, LIBRARY_NAME("avformat", LIBAVFORMAT_VERSION_MAJOR), fault) &&
#if !FFMPEG_HAS_CODED_SIDE_DATA
           LOAD(av_stream_get_side_data) &&
#endif
           LOAD(av_find_input_format) && LOAD(av_read_frame) && LOAD(avformat_alloc_context) &&
           LOAD(avformat_close_input) && LOAD(avformat_find_stream_info) && LOAD(avformat_open_input) &&
           LOAD(avio_alloc_context) && LOAD(avio_context_free);
}

static bool scaler_load(Ffmpeg *ffmpeg, MediaFault fault)
{
    void *library = NULL;
    return library_load(&library, LIBRARY_NAME("swscale", LIBSWSCALE_VERSION_MAJOR), fault) && LOAD(sws_freeContext) &&
           LOAD(sws_getCoefficients) && LOAD(sws_alloc_context) && LOAD(sws_init_context) && LOAD(sws_scale) &&
           LOAD(sws_setColorspaceDetails);
}

bool ffmpeg_load(Ffmpeg *ffmpeg, MediaFault fault)
{
    return utilities_load(ffmpeg, fault) && codecs_load(ffmpeg, fault) && formats_load(ffmpeg, fault) &&
           scaler_load(ffmpeg, fault);
}

#endif
