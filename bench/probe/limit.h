#ifndef DECISOR_BENCH_LIMIT_H
#define DECISOR_BENCH_LIMIT_H

#include "base/pool.h"

/* Operations a second on all of the pool's threads, where a multiply-add is two; 0 for a level that has no loop. */
double limit_measure(const char *isa, Pool *pool);

#endif
