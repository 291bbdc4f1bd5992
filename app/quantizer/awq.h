#ifndef DECISOR_QUANTIZER_AWQ_H
#define DECISOR_QUANTIZER_AWQ_H

#include "backend/packer.h"
#include "quantizer/quantizer.h"

/* Quantizes and writes every layer, as the plan's tokens pass through the model. */
bool awq_run(const Quantizer *quantizer, Backend *backend, const Plan *plan, ProgressWatch watch, Error *error);

#endif
