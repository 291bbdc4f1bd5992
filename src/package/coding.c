#include "package/coding.h"

enum { STRETCH = 256 };

/* Flipping the top bit turns two's complement into a count from the lowest value. */
static uint8_t sign_flip(const Coding *coding)
{
    return (uint8_t)(coding->kind == LEVELS_SIGNED ? 1 << (coding->bits - 1) : 0);
}

static uint8_t level_at(const Coding *coding, const char *plane, size_t index)
{
    const uint8_t *bytes = (const uint8_t *)plane;
    return (uint8_t)((coding->bits == 8 ? bytes[index] : bytes[index / 2] >> index % 2 * 4 & 15) ^ sign_flip(coding));
}

void coding_levels(const Tensor *tensor, size_t row, size_t column, size_t count, uint8_t *restrict levels)
{
    const Coding *coding = tensor->coding;
    const char *plane = tensor->data + row * coding->row_bytes;
    const uint8_t *restrict bytes = (const uint8_t *)plane + column * coding->bits / 8;
    uint8_t flip = sign_flip(coding);
    size_t done = 0;
    if (coding->bits == 8) {
        for (; done < count; done++)
            levels[done] = bytes[done] ^ flip;
    } else if (column % 2 == 0) {
        for (size_t i = 0; i < count / 2; i++) {
            levels[2 * i] = (bytes[i] & 15) ^ flip;
            levels[2 * i + 1] = (bytes[i] >> 4) ^ flip;
        }
        done = count / 2 * 2;
    }
    for (; done < count; done++)
        levels[done] = level_at(coding, plane, column + done);
}

typedef struct {
    float zero, scale, offset;
} Line;

static Line line_of(const Tensor *tensor, size_t row, size_t group)
{
    const Coding *coding = tensor->coding;
    size_t index = row * divide_up(tensor->shape[1], coding->group) + group;
    Line line = {.zero = (float)(coding->zero + sign_flip(coding))};
    tensor_widen(coding->scales, index, 1, &line.scale);
    line.scale /= coding->divisor;
    if (coding->offsets)
        tensor_widen(coding->offsets, index, 1, &line.offset);
    if (coding->zeros) {
        size_t rows = coding->zero_rows;
        line.zero = level_at(coding, coding->zeros, row / rows * coding->zero_stride + group * rows + row % rows);
    }
    return line;
}

void coding_line(const Tensor *tensor, size_t row, size_t column, float *scale, float *offset)
{
    Line line = line_of(tensor, row, column / tensor->coding->group);
    *scale = line.scale;
    *offset = line.offset - line.zero * line.scale;
}

static void levels_widen(LevelKind kind, const uint8_t *restrict levels, size_t count, float *restrict values)
{
    static const float e2m1[] = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6, -0.0F, -0.5F, -1, -1.5F, -2, -3, -4, -6};
    if (kind == LEVELS_E4M3) {
        elements_widen(ELEMENT_E4M3, (const char *)levels, count, values);
    } else if (kind == LEVELS_E2M1) {
        for (size_t i = 0; i < count; i++)
            values[i] = e2m1[levels[i]];
    } else {
        for (size_t i = 0; i < count; i++)
            values[i] = levels[i];
    }
}

void coding_widen(const Tensor *tensor, size_t row, size_t column, size_t count, float *values)
{
    size_t group = tensor->coding->group;
    for (size_t end = column + count, part = 0; column < end; column += part, values += part) {
        uint8_t levels[STRETCH];
        part = size_min(size_min(end - column, STRETCH), group - column % group);
        coding_levels(tensor, row, column, part, levels);
        levels_widen(tensor->coding->kind, levels, part, values);
        Line line = line_of(tensor, row, column / group);
        for (size_t i = 0; i < part; i++)
            values[i] = (values[i] - line.zero) * line.scale + line.offset;
    }
}
