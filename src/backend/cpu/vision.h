#ifndef DECISOR_BACKEND_CPU_VISION_H
#define DECISOR_BACKEND_CPU_VISION_H

#include "backend/cpu/pass.h"

/* The pictures of a pass's plan. A step returns the share that is done. */
struct VisionPass *vision_pass_begin(CpuPass *text, Error *error);
double vision_pass_step(struct VisionPass *vision);
void vision_pass_end(struct VisionPass *vision);

#endif
