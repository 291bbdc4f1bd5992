/* Made-up pictures with what real ones have: smooth light, texture at every scale, sharp edges, and print. Only
 * integers are used, so they are the same everywhere. */
#include <stdbool.h>

#include "engine/samples.h"

enum { SHAPES = 14 };

static uint32_t scramble(uint32_t seed, int x, int y)
{
    uint32_t hash = seed * 0x9E3779B1U + (uint32_t)x * 0x85EBCA77U + (uint32_t)y * 0xC2B2AE3DU;
    hash = (hash ^ hash >> 15) * 0x2C1B3C6DU;
    hash = (hash ^ hash >> 12) * 0x297A2D39U;
    return hash ^ hash >> 15;
}

static int pick(uint32_t seed, int x, int y, int count)
{
    return (int)(scramble(seed, x, y) % (uint32_t)count);
}

/* Random levels from -128 to 127 on a grid of this step, blended in between. */
static int cloud(uint32_t seed, int x, int y, int step)
{
    int sum = 0;
    for (int corner = 0; corner < 4; corner++) {
        int across = corner % 2 ? x % step : step - x % step;
        int down = corner / 2 ? y % step : step - y % step;
        sum += pick(seed + (uint32_t)step, x / step + corner % 2, y / step + corner / 2, 256) * across * down;
    }
    return sum / (step * step) - 128;
}

/* The topmost disc or box at a point, counted from 1; or 0. */
static int shape_at(uint32_t seed, int x, int y, int count)
{
    for (int shape = count; shape > 0; shape--) {
        int dx = x - pick(seed, shape, -1, SAMPLE_SIDE);
        int dy = y - pick(seed, shape, -2, SAMPLE_SIDE);
        int reach = 8 + pick(seed, shape, -3, 44);
        if (shape % 2 ? dx * dx + dy * dy < reach * reach : dx * dx < reach * reach && 4 * dy * dy < reach * reach)
            return shape;
    }
    return 0;
}

static int photo_level(uint32_t seed, int x, int y, uint32_t channel)
{
    int shape = shape_at(seed, x, y, SHAPES);
    uint32_t surface = scramble(seed, shape, -4);
    int level = 40 + pick(surface, 0, 0, 150) + cloud(surface + 1 + channel, x, y, 128) / 2;
    for (int step = 32; step >= 1; step /= 2)
        level += cloud(surface, x, y, step) * (step + 6) * (1 + shape % 3) / 160;
    return level;
}

/* Lines of letter-like strokes, in cells of 8 by 14 pixels. */
static bool is_ink(uint32_t seed, int x, int y)
{
    uint32_t strokes = scramble(seed, x / 8, y / 14);
    int across = x % 8;
    int down = y % 14;
    if (x < 16 || x > 100 + pick(seed, -5, y / 14, 150) || strokes % 6 == 0 || across > 5 || down > 8)
        return false;
    return (across % 5 == 0 && strokes >> (8 + across + down / 5) & 1) || (down % 4 == 0 && strokes >> (16 + down) & 1);
}

static int page_level(uint32_t seed, int x, int y, uint32_t channel)
{
    int shape = shape_at(seed, x, y, 4);
    if (is_ink(seed, x, y))
        return shape ? 255 : 25;
    return shape ? pick(seed + channel, shape, -6, 220) : 250;
}

void sample_paint(uint8_t *pixels, uint32_t seed)
{
    for (int y = 0; y < SAMPLE_SIDE; y++) {
        for (int x = 0; x < SAMPLE_SIDE; x++) {
            for (uint32_t channel = 0; channel < 3; channel++) {
                int level = seed % 2 ? page_level(seed, x, y, channel) : photo_level(seed, x, y, channel);
                *pixels++ = (uint8_t)(level < 0 ? 0 : level > 255 ? 255 : level);
            }
        }
    }
}
