/* Stands in for libjpeg's "virtual arrays" of blocks, which it reads and writes a few rows at a time. Of the other
 * coefficients, a later scan needs to know only which are not zero. */
#include "media/jpeg_blocks.h"

#ifdef DECISOR_WITH_MEDIA

#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

typedef struct {
    size_t columns, side;
    JCOEF *kept;       /* [rows][columns][side][side] */
    uint64_t *nonzero; /* [rows][columns], a bit a coefficient */
    JBLOCKARRAY window;
    size_t first_row, written_rows; /* of the window */
} CoefficientStore;

static void *zeroed(j_common_ptr jpeg, size_t bytes)
{
    return memset(jpeg->mem->alloc_large(jpeg, JPOOL_IMAGE, bytes), 0, bytes);
}

static jvirt_barray_ptr on_request(j_common_ptr jpeg, int pool, boolean is_zeroed, JDIMENSION columns, JDIMENSION rows,
                                   JDIMENSION window_rows)
{
    (void)is_zeroed;
    size_t side = DCTSIZE / ((j_decompress_ptr)jpeg)->scale_denom, count = (size_t)columns * rows;
    CoefficientStore *blocks = zeroed(jpeg, sizeof *blocks);
    blocks->columns = columns;
    blocks->side = side;
    blocks->kept = zeroed(jpeg, count * side * side * sizeof(JCOEF));
    blocks->nonzero = zeroed(jpeg, count * sizeof(uint64_t));
    blocks->window = jpeg->mem->alloc_barray(jpeg, pool, columns, window_rows);
    return (jvirt_barray_ptr)blocks;
}

static void block_store(const CoefficientStore *blocks, size_t index, const JCOEF *block)
{
    uint64_t nonzero = 0;
    for (size_t v = 0; v < DCTSIZE; v++) {
        uint64_t halves[2];
        memcpy(halves, block + v * DCTSIZE, sizeof halves);
        for (size_t u = 0; (halves[0] | halves[1]) && u < DCTSIZE; u++)
            nonzero |= (uint64_t)(block[v * DCTSIZE + u] != 0) << (v * DCTSIZE + u);
    }
    blocks->nonzero[index] = nonzero;
    JCOEF *kept = blocks->kept + index * blocks->side * blocks->side;
    for (size_t v = 0; v < blocks->side; v++)
        for (size_t u = 0; u < blocks->side; u++)
            *kept++ = block[v * DCTSIZE + u];
}

/* A scan gets a stand-in for each dropped coefficient, which no refinement brings to zero. */
static void block_load(const CoefficientStore *blocks, size_t index, JCOEF *block, boolean is_for_scan)
{
    memset(block, 0, sizeof(JBLOCK));
    for (uint64_t rest = is_for_scan ? blocks->nonzero[index] : 0; rest; rest &= rest - 1)
        block[__builtin_ctzll(rest)] = 1;
    const JCOEF *kept = blocks->kept + index * blocks->side * blocks->side;
    for (size_t v = 0; v < blocks->side; v++)
        for (size_t u = 0; u < blocks->side; u++)
            block[v * DCTSIZE + u] = *kept++;
}

static JBLOCKARRAY on_access(j_common_ptr jpeg, jvirt_barray_ptr array, JDIMENSION first_row, JDIMENSION rows,
                             boolean is_written)
{
    (void)jpeg;
    CoefficientStore *blocks = (CoefficientStore *)array;
    for (size_t row = 0; row < blocks->written_rows; row++)
        for (size_t column = 0; column < blocks->columns; column++)
            block_store(blocks, (blocks->first_row + row) * blocks->columns + column, blocks->window[row][column]);
    for (size_t row = 0; row < rows; row++)
        for (size_t column = 0; column < blocks->columns; column++)
            block_load(blocks, (first_row + row) * blocks->columns + column, blocks->window[row][column], is_written);
    blocks->first_row = first_row;
    blocks->written_rows = is_written ? rows : 0;
    return blocks->window;
}

void jpeg_blocks_thin(struct jpeg_decompress_struct *jpeg)
{
    jpeg->do_block_smoothing = FALSE;
    jpeg->mem->request_virt_barray = on_request;
    jpeg->mem->access_virt_barray = on_access;
}

#endif
