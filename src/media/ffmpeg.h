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

#include "media/lazy_load.h"

/* FFmpeg 6.1 moved a stream's side data into its codec parameters. */
#define FFMPEG_HAS_CODED_SIDE_DATA (LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 100))

typedef struct {
    LAZY_FUNCTION(av_dict_free);
    LAZY_FUNCTION(av_dict_get);
    LAZY_FUNCTION(av_dict_set_int);
    LAZY_FUNCTION(av_display_rotation_get);
    LAZY_FUNCTION(av_frame_alloc);
    LAZY_FUNCTION(av_frame_free);
    LAZY_FUNCTION(av_frame_get_buffer);
    LAZY_FUNCTION(av_frame_unref);
    LAZY_FUNCTION(av_free);
    LAZY_FUNCTION(av_log_set_level);
    LAZY_FUNCTION(av_malloc);
    LAZY_FUNCTION(av_opt_set_int);
    LAZY_FUNCTION(av_pix_fmt_desc_get);
    LAZY_FUNCTION(av_strdup);

    LAZY_FUNCTION(av_packet_alloc);
    LAZY_FUNCTION(av_packet_free);
    LAZY_FUNCTION(av_packet_unref);
    LAZY_FUNCTION(avcodec_alloc_context3);
    LAZY_FUNCTION(avcodec_find_decoder);
    LAZY_FUNCTION(avcodec_find_decoder_by_name);
    LAZY_FUNCTION(avcodec_free_context);
    LAZY_FUNCTION(avcodec_get_name);
    LAZY_FUNCTION(avcodec_open2);
    LAZY_FUNCTION(avcodec_parameters_to_context);
    LAZY_FUNCTION(avcodec_receive_frame);
    LAZY_FUNCTION(avcodec_send_packet);

    LAZY_FUNCTION(av_find_input_format);
    LAZY_FUNCTION(av_read_frame);
#if !FFMPEG_HAS_CODED_SIDE_DATA
    LAZY_FUNCTION(av_stream_get_side_data);
#endif
    LAZY_FUNCTION(avformat_alloc_context);
    LAZY_FUNCTION(avformat_close_input);
    LAZY_FUNCTION(avformat_find_stream_info);
    LAZY_FUNCTION(avformat_open_input);
    LAZY_FUNCTION(avio_alloc_context);
    LAZY_FUNCTION(avio_context_free);

    LAZY_FUNCTION(sws_alloc_context);
    LAZY_FUNCTION(sws_freeContext);
    LAZY_FUNCTION(sws_getCoefficients);
    LAZY_FUNCTION(sws_init_context);
    LAZY_FUNCTION(sws_scale);
    LAZY_FUNCTION(sws_setColorspaceDetails);
} Ffmpeg;

/* The libraries are never unloaded, so only the first call is slow. */
bool ffmpeg_load(Ffmpeg *ffmpeg, MediaFault fault);

#endif
#endif
