/* Makes a model's integer form once, measures it against f32, and keeps both the form and the measurement. */
#ifndef DECISOR_ENGINE_PACKING_H
#define DECISOR_ENGINE_PACKING_H

#include "engine/model.h"

/* A mean gap from f32 beyond which `auto` does not use q8. */
extern const double q8_gap_limit;

/* Loads or makes the packed weights and the pinned prefix, and sets `packed_precision` and `check`. */
bool model_pack(Model *model, Precision wanted, Progress progress, Error *error);

#endif
