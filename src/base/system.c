#include "base/system.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/decimal.h"
#include "base/file.h"

double system_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

#ifdef __linux__

/* The number that follows `label` in a small kernel file, or UINT64_MAX. */
static uint64_t number_in_file(const char *folder, const char *name, const char *label)
{
    Path path;
    Error ignored;
    Buffer content = {0};
    uint64_t number = UINT64_MAX;
    if (path_format(&path, &ignored, "%s/%s", folder, name) && file_read(path.text, &content, &ignored)) {
        const char *found = strstr(content.data, label);
        const char *start = found ? found + strlen(label) : "";
        char *end = NULL;
        long long value = strtoll(start, &end, 10);
        if (end != start && value >= 0)
            number = (uint64_t)value;
    }
    buffer_free(&content);
    return number;
}

/* The smallest `limit` of the process's cgroup, its parents, and the version 1 `controller` as containers mount it. */
static uint64_t cgroup_limit(uint64_t (*limit)(const char *folder), const char *controller)
{
    static const char root[] = "/sys/fs/cgroup";
    Error ignored;
    Buffer groups = {0};
    const char *line = file_read("/proc/self/cgroup", &groups, &ignored) ? strstr(groups.data, "0::/") : NULL;
    const char *group = line ? line + 3 : "";
    uint64_t smallest = limit(controller);
    Path folder;
    bool more = path_format(&folder, &ignored, "%s%.*s", root, (int)strcspn(group, "\n"), group);
    while (more) {
        uint64_t value = limit(folder.text);
        smallest = value < smallest ? value : smallest;
        char *slash = strrchr(folder.text + strlen(root), '/');
        more = slash != NULL;
        if (slash)
            *slash = '\0';
    }
    buffer_free(&groups);
    return smallest;
}

static uint64_t cgroup_cores(const char *folder)
{
    uint64_t quota = number_in_file(folder, "cpu.max", "");
    uint64_t period = number_in_file(folder, "cpu.max", " ");
    if (quota == UINT64_MAX) {
        quota = number_in_file(folder, "cpu.cfs_quota_us", "");
        period = number_in_file(folder, "cpu.cfs_period_us", "");
    }
    return quota == UINT64_MAX || period == UINT64_MAX || period == 0 ? UINT64_MAX : (quota + period - 1) / period;
}

static uint64_t cgroup_memory(const char *folder)
{
    uint64_t limit = number_in_file(folder, "memory.max", "");
    return limit != UINT64_MAX ? limit : number_in_file(folder, "memory.limit_in_bytes", "");
}

/* The threads of one core share its multipliers, so a second one only adds waiting. */
static size_t physical_core_count(const cpu_set_t *allowed)
{
    cpu_set_t cores;
    CPU_ZERO(&cores);
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        Path folder;
        Error ignored;
        if (!CPU_ISSET(cpu, allowed) || !path_format(&folder, &ignored, "/sys/devices/system/cpu/cpu%zu", cpu))
            continue;
        uint64_t first_sibling = number_in_file(folder.text, "topology/thread_siblings_list", "");
        CPU_SET(first_sibling < CPU_SETSIZE ? first_sibling : cpu, &cores);
    }
    return (size_t)CPU_COUNT(&cores);
}

#endif

size_t system_core_count(void)
{
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    size_t count = online > 0 ? (size_t)online : 1;
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        count = physical_core_count(&allowed);
    uint64_t quota = cgroup_limit(cgroup_cores, "/sys/fs/cgroup/cpu");
    if (quota < count)
        count = (size_t)quota;
#endif
    return size_max(count, 1);
}

uint64_t system_memory_bytes(void)
{
    uint64_t bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
#ifdef __linux__
    uint64_t limit = cgroup_limit(cgroup_memory, "/sys/fs/cgroup/memory");
    bytes = limit < bytes ? limit : bytes;
#endif
    return bytes;
}

uint64_t system_free_bytes(void)
{
#ifdef __linux__
    uint64_t available = cgroup_limit(cgroup_memory, "/sys/fs/cgroup/memory");
    uint64_t held_kb = number_in_file("/proc/self", "status", "RssAnon:");
    if (held_kb != UINT64_MAX)
        available -= available > held_kb * 1024 ? held_kb * 1024 : available;
    uint64_t free_kb = number_in_file("/proc", "meminfo", "MemAvailable:");
    uint64_t swap_kb = number_in_file("/proc", "meminfo", "SwapFree:");
    if (free_kb != UINT64_MAX && swap_kb != UINT64_MAX && (free_kb + swap_kb) * 1024 < available)
        available = (free_kb + swap_kb) * 1024;
    return available;
#else
    return UINT64_MAX;
#endif
}

bool memory_require(size_t bytes, const char *purpose, Error *error)
{
    enum { WORTH_CHECKING = 32 << 20 };
    uint64_t available = bytes < WORTH_CHECKING ? UINT64_MAX : system_free_bytes();
    return bytes <= available ||
           fail(error, DECISOR_ERROR_MEMORY, "too little memory to %s: it needs %s, and %s is available", purpose,
                bytes_text(bytes).text, bytes_text(available).text);
}

/* The kernel aligns a mapping to huge pages when its size is a multiple of theirs. */
size_t region_size(size_t bytes)
{
    enum { PAGE = 4096, HUGE_PAGE = 2 << 20 };
    return round_up(size_max(bytes, 1), bytes >= HUGE_PAGE ? HUGE_PAGE : PAGE);
}

#ifdef __EMSCRIPTEN__

static void *pages_take(size_t size)
{
    void *data = aligned_alloc(64, size);
    return data ? memset(data, 0, size) : NULL;
}

static void pages_give_back(void *data, size_t size)
{
    (void)size;
    free(data);
}

#else

static void *pages_take(size_t size)
{
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return NULL;
#ifdef MADV_HUGEPAGE
    (void)madvise(data, size, MADV_HUGEPAGE);
#endif
    return data;
}

static void pages_give_back(void *data, size_t size)
{
    munmap(data, size);
}

#endif

bool region_allocate(Region *region, size_t bytes, const char *purpose, Error *error)
{
    *region = (Region){0};
    if (!memory_require(bytes, purpose, error))
        return false;
    size_t size = region_size(bytes);
    void *data = size >= bytes ? pages_take(size) : NULL;
    if (!data)
        return fail(error, DECISOR_ERROR_MEMORY, "too little memory to %s: it needs %s", purpose,
                    bytes_text(bytes).text);
    *region = (Region){data, size};
    return true;
}

void region_free(Region *region)
{
    if (region->data)
        pages_give_back(region->data, region->size);
    *region = (Region){0};
}
