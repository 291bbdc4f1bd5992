/* FFmpeg's functions. Its libraries pull in a hundred others and would slow every start, so they are loaded when a
 * video arrives. Empty in builds without media. */
#ifndef DECISOR_MEDIA_FFMPEG_H
#define DECISOR_MEDIA_FFMPEG_H

#include "media/picture.h"

#ifdef DECISOR_WITH_MEDIA

#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/display.h>
#include <libavutil/opt.h>
#include <libavutil/pixdesc.h>
#include <libswscale/swscale.h>

/* FFmpeg 6.1 moved a stream's side data into its codec parameters. */
#define FFMPEG_HAS_CODED_SIDE_DATA (LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 100))

/* The types come from the headers, so they follow the version that we are built against. */
#define FFMPEG_FUNCTION(name) __typeof__ (&(name))(name)

typedef struct {
    FFMPEG_FUNCTION(av_dict_free);
    FFMPEG_FUNCTION(av_dict_set_int);
    FFMPEG_FUNCTION(av_display_rotation_get);
    FFMPEG_FUNCTION(av_frame_alloc);
    FFMPEG_FUNCTION(av_frame_free);
    FFMPEG_FUNCTION(av_frame_get_buffer);
    FFMPEG_FUNCTION(av_frame_unref);
    FFMPEG_FUNCTION(av_free);
    FFMPEG_FUNCTION(av_log_set_level);
    FFMPEG_FUNCTION(av_malloc);
    FFMPEG_FUNCTION(av_opt_set_int);
    FFMPEG_FUNCTION(av_pix_fmt_desc_get);
    FFMPEG_FUNCTION(av_strdup);

    FFMPEG_FUNCTION(av_packet_alloc);
    FFMPEG_FUNCTION(av_packet_free);
    FFMPEG_FUNCTION(av_packet_unref);
    FFMPEG_FUNCTION(avcodec_alloc_context3);
    FFMPEG_FUNCTION(avcodec_find_decoder);
    FFMPEG_FUNCTION(avcodec_free_context);
    FFMPEG_FUNCTION(avcodec_get_name);
    FFMPEG_FUNCTION(avcodec_open2);
    FFMPEG_FUNCTION(avcodec_parameters_to_context);
    FFMPEG_FUNCTION(avcodec_receive_frame);
    FFMPEG_FUNCTION(avcodec_send_packet);

    FFMPEG_FUNCTION(av_find_input_format);
    FFMPEG_FUNCTION(av_read_frame);
#if !FFMPEG_HAS_CODED_SIDE_DATA
    FFMPEG_FUNCTION(av_stream_get_side_data);
#endif
    FFMPEG_FUNCTION(avformat_alloc_context);
    FFMPEG_FUNCTION(avformat_close_input);
    FFMPEG_FUNCTION(avformat_find_stream_info);
    FFMPEG_FUNCTION(avformat_open_input);
    FFMPEG_FUNCTION(avio_alloc_context);
    FFMPEG_FUNCTION(avio_context_free);

    FFMPEG_FUNCTION(sws_alloc_context);
    FFMPEG_FUNCTION(sws_freeContext);
    FFMPEG_FUNCTION(sws_getCoefficients);
    FFMPEG_FUNCTION(sws_init_context);
    FFMPEG_FUNCTION(sws_scale);
    FFMPEG_FUNCTION(sws_setColorspaceDetails);
} Ffmpeg;

/* The libraries are never unloaded, so only the first call is slow. */
bool ffmpeg_load(Ffmpeg *ffmpeg, MediaFault fault);

#endif
#endif
