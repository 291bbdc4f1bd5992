/* The bytes of an image or video that the command line names, by a path or by an http(s) URL. */
#ifndef DECISOR_INPUT_MEDIA_FILE_H
#define DECISOR_INPUT_MEDIA_FILE_H

#include "base/file.h"

/* Starts zeroed; the caller frees `bytes`, after a failure too. */
typedef struct {
    bool is_video;
    Buffer bytes;
    Path name; /* for messages: the path, or a URL's scheme and host, since the rest may hold a secret */
} MediaFile;

/* Stops as soon as the file is larger than one of its kind may be. */
bool media_file_read(MediaFile *file, const char *place, bool is_video, Error *error);

#endif
