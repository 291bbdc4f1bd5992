/* A JPEG of several scans, such as a progressive one, is held as coefficients until its last scan: 128 bytes for each
 * block of 8 by 8 samples, or over a gigabyte for the largest image. Scaled down, it needs only the low frequencies. */
#ifndef DECISOR_MEDIA_JPEG_BLOCKS_H
#define DECISOR_MEDIA_JPEG_BLOCKS_H

struct jpeg_decompress_struct;

/* Makes libjpeg keep only the coefficients that its `scale_denom` can show. Call it before decompression starts. */
void jpeg_blocks_thin(struct jpeg_decompress_struct *jpeg);

#endif
