/* Finds out at run time which kernels this CPU and its operating system can run. */
#include "backend/cpu/kernels/kernels.h"

#ifdef __x86_64__
#include <cpuid.h>
#ifdef __linux__
#include <sys/syscall.h>
#include <unistd.h>
#endif

static bool has_avx2(void)
{
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

static bool has_avx512(void)
{
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512vnni");
}

/* Linux hands out the tile registers only to a process that asks. */
static bool has_amx(void)
{
#ifdef __linux__
    enum { BF16_TILE_INT8 = 1 << 22 | 1 << 24 | 1 << 25, REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    unsigned eax = 0;
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;
    return __builtin_cpu_supports("avx512bf16") && __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) &&
           (edx & BF16_TILE_INT8) == BF16_TILE_INT8 && syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
#else
    return false;
#endif
}
#endif

static const struct {
    const char *name;
    bool (*is_supported)(void);
    void (*fill)(Kernels *kernels);
} levels[] = {
    {"scalar", NULL, kernels_fill_scalar},
#ifdef __x86_64__
    {"avx2", has_avx2, kernels_fill_avx2},
    {"avx512", has_avx512, kernels_fill_avx512},
    {"amx", has_amx, kernels_fill_amx},
#endif
};

const char *kernels_name(size_t index)
{
    return index < COUNT_OF(levels) ? levels[index].name : NULL;
}

static bool fail_unknown(const char *name, Error *error)
{
    Buffer names = {0};
    for (size_t i = 0; i < COUNT_OF(levels); i++)
        buffer_printf(&names, "%s%s", i ? ", " : "", levels[i].name);
    error_set(error, DECISOR_ERROR_ARGUMENT, "unknown instruction set \"%s\"; choose from %s", name,
              buffer_text(&names).data);
    buffer_free(&names);
    return false;
}

bool kernels_choose(Kernels *kernels, const char *name, Error *error)
{
    size_t wanted = name ? 0 : COUNT_OF(levels) - 1;
    while (name && wanted < COUNT_OF(levels) && strcmp(name, levels[wanted].name) != 0)
        wanted++;
    if (wanted == COUNT_OF(levels))
        return fail_unknown(name, error);
    for (size_t i = 0; i <= wanted; i++) {
        if (levels[i].is_supported && !levels[i].is_supported())
            return !name || fail(error, DECISOR_ERROR_ARGUMENT,
                                 "this CPU cannot run %s; its best instruction set is %s", name, kernels->name);
        levels[i].fill(kernels);
        kernels->name = levels[i].name;
    }
    return true;
}
