/* AVX2 with FMA.
 *
 * vpmaddubsw multiplies unsigned by signed bytes and adds pairs with silent saturation, and widening its sums costs as
 * much as it does. So the int8 product takes activations plus 128, and weights whose scale keeps each pair's sum within
 * 128, and the sizes of two pairs within 258. Then nothing saturates, and two pairs are summed in 16 bits before they
 * are widened. Its tile is 8 tokens by 8 outputs.
 *
 * The grouped product cannot choose its weights. Its tile is 4 tokens by 16 outputs. 32 products of 4-bit levels fit in
 * 16 bits. With 8-bit levels it multiplies |level| by the activation with the level's sign, which cannot saturate. */
#include "backend/cpu/kernels/vector_avx2.h"

#include "backend/cpu/kernels/vector_rows.h"
#include "backend/cpu/kernels/vector_tiles.h"

enum {
    INTEGER_TOKENS = 8,
    STRETCH = 512,
    TOKENS = 4,
    GROUPED_TOKENS = TOKENS,
    PAIR_TILE_ROWS = 4,
    NIBBLE_STRETCH = 32
};

static inline __m256i quads_multiply(__m256i inputs, __m256i weights, __m256i magnitudes)
{
    __m256i pairs = _mm256_maddubs_epi16(magnitudes, _mm256_sign_epi8(inputs, weights));
    return _mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
}

/* Rounding adds up to a half for each weight. */
static float quantize_weights(const Rotation *rotation, const float *values, float *work, int8_t *output,
                              size_t chunk_stride)
{
    Vector largest = vector_max(vector_of(1e-30F), rotate_and_measure(rotation, values, work));
    float poison = vector_reduce_sum(largest * vector_of(0));
    for (size_t i = 0; i < rotation->width; i += LANES) {
        Vector x = vector_load(work + i);
        Vector sizes = vector_max(x, -x);
        sizes += _mm256_permute_ps(sizes, 0xB1);
        sizes += _mm256_permute2f128_ps(sizes, sizes, 1);
        largest = vector_max_magnitude(largest, (x + _mm256_permute_ps(x, 0xB1)) * vector_of(127 / 127.9F));
        largest = vector_max_magnitude(largest, sizes * vector_of(127 / 256.9F));
    }
    float range = vector_reduce_max(largest) + poison;
    bytes_store(work, rotation->width, vector_of(127 / range), rotation->flip, output, chunk_stride);
    return range / 127;
}

/* Eight inputs of eight outputs, and what takes the activations' 128 back out of their 16-bit sums. */
typedef struct {
    __m256i first, second, correction;
} Octet;

static void octets_gather(Octet *octets, const int8_t *weights, size_t count)
{
    __m256i middle = _mm256_set1_epi8(-128);
    for (Octet *octet = octets; octet < octets + count / 8; octet++, weights += 128) {
        octet->first = _mm256_load_si256((const void *)weights);
        octet->second = _mm256_load_si256((const void *)(weights + 64));
        octet->correction =
            _mm256_add_epi16(_mm256_maddubs_epi16(middle, octet->first), _mm256_maddubs_epi16(middle, octet->second));
    }
}

static inline __m256i quad_spread(const int8_t *inputs)
{
    return _mm256_broadcastd_epi32(_mm_loadu_si32(inputs));
}

/* With the intrinsics, GCC 12 puts additions off and spills their terms, or copies each sum from register to register.
 */
#define ADD_IN_PLACE(instruction, sum, term) __asm__ volatile(instruction " %1, %0, %0" : "+x"(sum) : "x"(term))

static void integer_tile(const int8_t *inputs, const Octet *octet, size_t count, bool adds, Lookahead *lookahead,
                         int32_t *output)
{
    __m256i sums[INTEGER_TOKENS];
    UNROLLED
    for (size_t t = 0; t < INTEGER_TOKENS; t++)
        sums[t] = adds ? _mm256_loadu_si256((const void *)(output + t * PANEL)) : _mm256_setzero_si256();
    for (size_t start = 0; start < count; start += CHUNK, inputs += TILE_BYTES) {
        lookahead_step(lookahead);
#pragma GCC unroll 1
        for (size_t i = 0; i < CHUNK; i += 8, octet++) {
            Octet weights = *octet;
            UNROLLED
            for (size_t t = 0; t < INTEGER_TOKENS; t++) {
                __m256i first = _mm256_maddubs_epi16(quad_spread(inputs + t * CHUNK + i), weights.first);
                __m256i second = _mm256_maddubs_epi16(quad_spread(inputs + t * CHUNK + i + 4), weights.second);
                __m256i shorts = _mm256_add_epi16(_mm256_sub_epi16(first, weights.correction), second);
                ADD_IN_PLACE("vpaddd", sums[t], _mm256_madd_epi16(shorts, _mm256_set1_epi16(1)));
            }
        }
    }
    UNROLLED
    for (size_t t = 0; t < INTEGER_TOKENS; t++)
        _mm256_storeu_si256((void *)(output + t * PANEL), sums[t]);
}

/* A stretch of the whole panel stays in L1 while the tokens go past it. */
static void matmul_int8(const MatmulInt8 *job)
{
    size_t width = job->width;
    size_t tiles = divide_up(job->tokens, INTEGER_TOKENS) * (PANEL / LANES);
    Lookahead lookahead = lookahead_start(job, tiles * (width / CHUNK));
    for (size_t start = 0; start < width; start += STRETCH) {
        size_t count = size_min(STRETCH, width - start);
        Octet octets[PANEL / LANES][STRETCH / 8];
        for (size_t j = 0; j < PANEL; j += LANES)
            octets_gather(octets[j / LANES], job->weights + weight_offset(j, start, width), count);
        for (size_t first = 0; first < job->tokens; first += INTEGER_TOKENS) {
            size_t finished = start + count == width ? size_min(INTEGER_TOKENS, job->tokens - first) : 0;
            for (size_t t = first; t < first + finished; t++)
                output_prefetch(&job->output, t);
            for (size_t j = 0; j < PANEL; j += LANES)
                integer_tile(job->inputs + activation_offset(first, width) + input_offset(start), octets[j / LANES],
                             count, start > 0, &lookahead, job->scratch + first * PANEL + j);
            for (size_t t = first; t < first + finished; t++)
                sums_write(job, t, job->scratch + t * PANEL);
        }
    }
}

static void look_up(const uint8_t *nibbles, const int8_t levels[NIBBLE_LEVELS], int8_t *weights, size_t count)
{
    __m256i table = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)levels));
    for (size_t i = 0; i < count; i += 32) {
        __m256i both = _mm256_load_si256((const void *)(nibbles + nibble_offset(i)));
        __m256i indices = _mm256_and_si256(nibble_shift(i) ? _mm256_srli_epi16(both, 4) : both, _mm256_set1_epi8(15));
        _mm256_store_si256((void *)(weights + i), _mm256_shuffle_epi8(table, indices));
    }
}

/* The sums of `count` inputs, at most NIBBLE_STRETCH, for half a panel. */
ALWAYS_INLINE void stretch_sum(__m256i sums[TOKENS][2], const int8_t *inputs, const uint8_t *levels, size_t count,
                               size_t bits)
{
#pragma GCC unroll 1
    for (size_t i = 0; i < count; i += 4, levels += QUAD_BYTES) {
        __m256i weights[2] = {_mm256_load_si256((const void *)levels), _mm256_load_si256((const void *)(levels + 32))};
        UNROLLED
        for (size_t t = 0; t < TOKENS; t++) {
            __m256i x = quad_spread(inputs + t * CHUNK + i);
            UNROLLED
            for (size_t j = 0; j < 2; j++) {
                if (bits == 4)
                    ADD_IN_PLACE("vpaddw", sums[t][j], _mm256_maddubs_epi16(weights[j], x));
                else
                    ADD_IN_PLACE("vpaddd", sums[t][j], quads_multiply(x, weights[j], _mm256_abs_epi8(weights[j])));
            }
        }
    }
}

ALWAYS_INLINE void group_multiply(const MatmulGrouped *job, const uint8_t *levels, size_t first, size_t g, size_t half,
                                  size_t bits, Vector totals[TOKENS][PANEL / LANES])
{
    const int8_t *inputs = job->inputs + activation_offset(first, job->width);
    size_t end = size_min((g + 1) * job->group, job->width);
    __m256i whole[TOKENS][2] = {0};
    for (size_t i = g * job->group; i < end; i += NIBBLE_STRETCH) {
        __m256i sums[TOKENS][2] = {0};
        stretch_sum(sums, inputs + input_offset(i), levels + i * PANEL + half * 64, size_min(NIBBLE_STRETCH, end - i),
                    bits);
        UNROLLED
        for (size_t n = 0; n < 2 * (size_t)TOKENS; n++) {
            __m256i sum = bits == 4 ? _mm256_madd_epi16(sums[n / 2][n % 2], _mm256_set1_epi16(1)) : sums[n / 2][n % 2];
            whole[n / 2][n % 2] = _mm256_add_epi32(whole[n / 2][n % 2], sum);
        }
    }
    UNROLLED
    for (size_t n = 0; n < 2 * (size_t)TOKENS; n++) {
        size_t t = n / 2;
        size_t j = 2 * half + n % 2;
        totals[t][j] = group_add(job, first + t, g, j, _mm256_cvtepi32_ps(whole[t][n % 2]), totals[t][j]);
    }
}

static void grouped_tile(const MatmulGrouped *job, const uint8_t *levels, size_t first, Lookahead *lookahead,
                         Vector totals[TOKENS][PANEL / LANES])
{
    for (size_t g = 0; g * job->group < job->width; g++) {
        lookahead_step(lookahead);
        for (size_t half = 0; half < 2; half++) {
            if (job->bits == 4)
                group_multiply(job, levels, first, g, half, 4, totals);
            else
                group_multiply(job, levels, first, g, half, 8, totals);
        }
    }
}

static inline Integers pairs_add(Integers sums, Integers left, Integers right)
{
    return sums + (Integers)_mm256_madd_epi16((__m256i)left, (__m256i)right);
}

#include "backend/cpu/kernels/vector_groups.h"
#include "backend/cpu/kernels/vector_pairs.h"

void kernels_fill_avx2(Kernels *kernels)
{
    row_kernels_fill(kernels);
    tile_kernels_fill(kernels);
    pair_kernels_fill(kernels);
    kernels->matmul_int8 = matmul_int8;
    kernels->quantize_weights = quantize_weights;
    kernels->activation_flip = 0x80;
    kernels->look_up = look_up;
    kernels->matmul_grouped = matmul_grouped;
    kernels->has_signed_levels = true;
}
