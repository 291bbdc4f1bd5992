/* The AVX-VNNI kernels with SIMDe in place of their two new instructions, so that any AVX2 CPU can test them. The
 * linker's --wrap puts these in place of the library's. */
#include <immintrin.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/dpwssd.h>

/* NOLINTBEGIN(bugprone-reserved-identifier, bugprone-suspicious-include) */
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm256_dpwssd_avx_epi32 simde_mm256_dpwssd_epi32
#define kernels_fill_avxvnni __wrap_kernels_fill_avxvnni
#include "backend/cpu/kernels/avxvnni.c"

bool __wrap_cpu_has_avxvnni(void);

bool __wrap_cpu_has_avxvnni(void)
{
    return true;
}
/* NOLINTEND(bugprone-reserved-identifier, bugprone-suspicious-include) */
