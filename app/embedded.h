/* Files that the build compiles into the program; see cmake/embed.cmake. Each is followed by a NUL. */
#ifndef DECISOR_APP_EMBEDDED_H
#define DECISOR_APP_EMBEDDED_H

#include "base/buffer.h"

extern const Text embedded_example; /* examples/damaged-order.json */

#endif
