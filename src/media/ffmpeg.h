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

#include "media/late.h"

/* FFmpeg 6.1 moved a stream's side data into its codec parameters. */
#define FFMPEG_HAS_CODED_SIDE_DATA (LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 100))

typedef struct {
    LATE_FUNCTION(av_dict_free);
    LATE_FUNCTION(av_dict_get);
    LATE_FUNCTION(av_dict_set_int);
    LATE_FUNCTION(av_display_rotation_get);
    LATE_FUNCTION(av_frame_alloc);
    LATE_FUNCTION(av_frame_free);
    LATE_FUNCTION(av_frame_get_buffer);
    LATE_FUNCTION(av_frame_unref);
    LATE_FUNCTION(av_free);
    LATE_FUNCTION(av_log_set_level);
    LATE_FUNCTION(av_malloc);
    LATE_FUNCTION(av_opt_set_int);
    LATE_FUNCTION(av_pix_fmt_desc_get);
    LATE_FUNCTION(av_strdup);

    LATE_FUNCTION(av_packet_alloc);
    LATE_FUNCTION(av_packet_free);
    LATE_FUNCTION(av_packet_unref);
    LATE_FUNCTION(avcodec_alloc_context3);
    LATE_FUNCTION(avcodec_find_decoder);
    LATE_FUNCTION(avcodec_find_decoder_by_name);
    LATE_FUNCTION(avcodec_free_context);
    LATE_FUNCTION(avcodec_get_name);
    LATE_FUNCTION(avcodec_open2);
    LATE_FUNCTION(avcodec_parameters_to_context);
    LATE_FUNCTION(avcodec_receive_frame);
    LATE_FUNCTION(avcodec_send_packet);

    LATE_FUNCTION(av_find_input_format);
    LATE_FUNCTION(av_read_frame);
#if !FFMPEG_HAS_CODED_SIDE_DATA
    LATE_FUNCTION(av_stream_get_side_data);
#endif
    LATE_FUNCTION(avformat_alloc_context);
    LATE_FUNCTION(avformat_close_input);
    LATE_FUNCTION(avformat_find_stream_info);
    LATE_FUNCTION(avformat_open_input);
    LATE_FUNCTION(avio_alloc_context);
    LATE_FUNCTION(avio_context_free);

    LATE_FUNCTION(sws_alloc_context);
    LATE_FUNCTION(sws_freeContext);
    LATE_FUNCTION(sws_getCoefficients);
    LATE_FUNCTION(sws_init_context);
    LATE_FUNCTION(sws_scale);
    LATE_FUNCTION(sws_setColorspaceDetails);
} Ffmpeg;

/* The libraries are never unloaded, so only the first call is slow. */
bool ffmpeg_load(Ffmpeg *ffmpeg, MediaFault fault);

#endif
#endif
