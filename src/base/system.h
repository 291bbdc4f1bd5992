/* What the machine and the process's limits allow. */
#ifndef DECISOR_BASE_SYSTEM_H
#define DECISOR_BASE_SYSTEM_H

#include "base/error.h"

/* The physical cores that affinity and the cgroup's quota allow; at least 1. */
size_t system_core_count(void);

/* Seconds on a clock that never goes back. */
double system_seconds(void);

/* The memory that the process may use, and how much of it is left: UINT64_MAX where that is unknown. */
uint64_t system_memory_bytes(void);
uint64_t system_free_bytes(void);

/* Fails when `bytes` more cannot fit in memory. Linux grants any allocation and kills the process when it is used, so
 * large needs are checked first. `purpose` completes "too little memory to ...". */
bool memory_require(size_t bytes, const char *purpose, Error *error);

/* A large zeroed block, on huge pages where the system has them. */
typedef struct {
    char *data;
    size_t size;
} Region;

/* What a region of `bytes` really takes. */
size_t region_size(size_t bytes);
bool region_allocate(Region *region, size_t bytes, const char *purpose, Error *error);
void region_free(Region *region);

/* Lays out several arrays in one block. Run the same layout twice: with a NULL base to learn the size, then for real.
 */
typedef struct {
    char *base;
    size_t size;
} Layout;

static inline void *layout_add(Layout *layout, size_t count, size_t item_bytes)
{
    void *start = layout->base ? layout->base + layout->size : NULL;
    layout->size += (count * item_bytes + 63) / 64 * 64;
    return start;
}

#define layout_array(layout, Type, count) ((Type *)layout_add(layout, count, sizeof(Type)))

#endif
