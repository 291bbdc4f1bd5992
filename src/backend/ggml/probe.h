/* Most GPUs round the operands of an F32 product, to TF32 or F16, and ggml does not say so. One product shows it. */
#ifndef DECISOR_BACKEND_GGML_PROBE_H
#define DECISOR_BACKEND_GGML_PROBE_H

#include "backend/ggml/queue.h"

bool probe_float_precision(const Queue *queue, Precision *precision, Error *error);

#endif
