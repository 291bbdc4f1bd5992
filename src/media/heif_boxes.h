/* The boxes of a HEIF file that libheif does not show. A phone stores a photo as a grid of small tiles, but before
 * version 1.19 libheif decodes only the whole grid, at 6 bytes a pixel. */
#ifndef DECISOR_MEDIA_HEIF_BOXES_H
#define DECISOR_MEDIA_HEIF_BOXES_H

#include "media/picture.h"

/* Of the primary image. */
typedef struct {
    Text tiles;      /* item ids, row by row; empty unless it is a grid */
    size_t id_bytes; /* of each */
    int orientation; /* its turns and mirrorings, as in EXIF */
    bool is_cropped; /* it has a clean aperture */
    bool is_zeroed;  /* the HEVC data of the file has a stretch of zeros, which libde265 would paint over */
} HeifLayout;

/* Also edits `file`: tiles are no longer hidden, so libheif decodes each on request; and references that we do not
 * need are renamed, since before version 1.18 libheif refuses those of an iPhone's HDR photos. */
HeifLayout heif_boxes_prepare(char *file, size_t length);

#endif
