/* Built-in requests for packing. Changing one changes q8's answers slightly, and packs every model anew. */
#ifndef DECISOR_ENGINE_SAMPLES_H
#define DECISOR_ENGINE_SAMPLES_H

enum { SAMPLE_COUNT = 5 };

/* What activations look like is learned from these. */
extern const char *const fitting_samples[SAMPLE_COUNT];

/* q8 is compared with f32 on these, which it has not seen. */
extern const char *const checking_samples[SAMPLE_COUNT];

#endif
