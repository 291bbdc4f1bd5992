/* Built-in requests for packing, quantizing and checking a device. Changing one changes q8's answers slightly, and
 * packs every model anew. */
#ifndef DECISOR_ENGINE_SAMPLES_H
#define DECISOR_ENGINE_SAMPLES_H

#include <stdint.h>

enum { SAMPLE_COUNT = 5, SAMPLE_SIDE = 256 };

/* What activations look like is learned from these. */
extern const char *const fitting_samples[SAMPLE_COUNT];

/* q8 is compared with f32 on these, which it has not seen. */
extern const char *const checking_samples[SAMPLE_COUNT];

/* Paints a made-up picture for the vision tower: [SAMPLE_SIDE][SAMPLE_SIDE][RGB]. An even seed gives something like a
 * photo, and an odd one something like a page. */
void sample_paint(uint8_t *pixels, uint32_t seed);

#endif
