/* AWQ's scales. A column that is made larger before rounding keeps more of its bits, at its group's expense.
 *
 * The candidates are s = x^a / w^(1 - a), for a from 0 to 19/20, and no scaling at all. w is a column's size within its
 * groups. x is the size of that part of the input which rounding cannot make up for in other columns (see gram.h), and
 * the same measure weighs each candidate's rounding errors. So the search needs no matrix product. */
#include "quantizer/scaling.h"

#include "quantizer/narrow.h"

enum { EXPONENTS = 20, CANDIDATES = EXPONENTS + 1, SAMPLED_PANELS = 16 };

static const float largest_scale = 32;

/* A panel that stands for `weight` of its matrix's. */
typedef struct {
    const Tensor *matrix;
    size_t panel;
    double weight;
    float *sizes; /* [inputs] */
    double errors[CANDIDATES];
} SampledPanel;

typedef struct {
    const Quantizer *quantizer;
    size_t inputs;
    SampledPanel panels[GROUP_MATRICES * SAMPLED_PANELS];
    size_t panel_count;
    float *scales, *importances; /* [CANDIDATES][inputs]; the importances are those of scaled weights */
} ScaleSearch;

static void panels_sample(ScaleSearch *search, const Tensor *matrix, Arena *arena)
{
    size_t panels = divide_up(matrix->shape[0], PANEL);
    size_t count = size_min(panels, SAMPLED_PANELS);
    for (size_t i = 0; i < count; i++)
        search->panels[search->panel_count++] = (SampledPanel){.matrix = matrix,
                                                               .panel = i * panels / count,
                                                               .weight = (double)panels / (double)count,
                                                               .sizes = arena_array(arena, float, search->inputs)};
}

static void sizes_task(void *context, size_t item, size_t thread)
{
    const ScaleSearch *search = context;
    const SampledPanel *sampled = &search->panels[item];
    size_t group = search->quantizer->scheme.group;
    float *weights = search->quantizer->threads[thread].weights;
    (void)panel_load(sampled->matrix, sampled->panel, weights); /* rounding refuses what is not finite */
    for (size_t start = 0; start < search->inputs; start += group) {
        Range range = range_of(weights + start * PANEL, group);
        for (size_t r = 0; r < PANEL; r++) {
            float inverse = 1 / (fmaxf(range.high[r], -range.low[r]) + 1e-20F);
            for (size_t i = start; i < start + group; i++)
                sampled->sizes[i] += fabsf(weights[i * PANEL + r]) * inverse;
        }
    }
}

/* Scales have a geometric mean of about 1, which keeps the norm that takes them in its type's best range. */
static void candidates_make(const ScaleSearch *search, const Gram *gram)
{
    size_t inputs = search->inputs;
    for (size_t i = 0; i < inputs; i++) {
        double size = 1e-6;
        for (const SampledPanel *sampled = search->panels; sampled < search->panels + search->panel_count; sampled++)
            size += sampled->weight * sampled->sizes[i];
        float input_log = logf(gram->importances[i]) / 2;
        float weight_log = logf((float)size);
        for (size_t c = 1; c < CANDIDATES; c++) {
            float exponent = (float)(c - 1) / EXPONENTS;
            search->scales[c * inputs + i] = exponent * input_log - (1 - exponent) * weight_log;
        }
    }
    for (size_t c = 0; c < CANDIDATES; c++) {
        float *scales = search->scales + c * inputs;
        double mean = 0;
        for (size_t i = 0; i < inputs; i++)
            mean += scales[i] / (double)inputs;
        for (size_t i = 0; i < inputs; i++) {
            scales[i] = fminf(fmaxf(expf(scales[i] - (float)mean), 1 / largest_scale), largest_scale);
            search->importances[c * inputs + i] = gram->importances[i] / (scales[i] * scales[i]);
        }
    }
}

static double group_error(const float *weights, const float *scales, const float *importances, size_t group)
{
    float scaled[LARGEST_GROUP * PANEL];
    for (size_t i = 0; i < group; i++)
        for (size_t r = 0; r < PANEL; r++)
            scaled[i * PANEL + r] = weights[i * PANEL + r] * scales[i];
    Range range = range_of(scaled, group);
    Grid grid = grid_fit(&range, 1, ELEMENT_F32);
    float errors[PANEL];
    grid_errors(&grid, scaled, importances, group, errors);
    double sum = 0;
    for (size_t r = 0; r < PANEL; r++)
        sum += errors[r];
    return sum;
}

static void errors_task(void *context, size_t item, size_t thread)
{
    ScaleSearch *search = context;
    SampledPanel *sampled = &search->panels[item];
    size_t group = search->quantizer->scheme.group;
    float *weights = search->quantizer->threads[thread].weights;
    (void)panel_load(sampled->matrix, sampled->panel, weights);
    for (size_t start = 0; start < search->inputs; start += group)
        for (size_t c = 0, at = start; c < CANDIDATES; c++, at += search->inputs)
            sampled->errors[c] +=
                group_error(weights + start * PANEL, search->scales + at, search->importances + at, group);
}

static size_t candidate_choose(const ScaleSearch *search)
{
    double errors[CANDIDATES] = {0};
    size_t best = 0;
    for (size_t c = 0; c < CANDIDATES; c++) {
        for (const SampledPanel *sampled = search->panels; sampled < search->panels + search->panel_count; sampled++)
            errors[c] += sampled->weight * sampled->errors[c];
        best = errors[c] < errors[best] ? c : best;
    }
    return best;
}

bool scales_search(const Quantizer *quantizer, const LinearGroup *linear, const Gram *gram, float *scales, Error *error)
{
    Arena arena = {0};
    ScaleSearch search = {.quantizer = quantizer,
                          .inputs = linear->inputs,
                          .scales = arena_array(&arena, float, linear->inputs *CANDIDATES)};
    search.importances = arena_array(&arena, float, linear->inputs *CANDIDATES);
    for (size_t i = 0; i < linear->matrix_count; i++)
        panels_sample(&search, linear->matrices[i], &arena);
    bool ok = !arena.failed || fail_memory(error);
    if (ok) {
        pool_run(quantizer->pool, search.panel_count, sizes_task, &search);
        candidates_make(&search, gram);
        pool_run(quantizer->pool, search.panel_count, errors_task, &search);
        memcpy(scales, search.scales + candidate_choose(&search) * linear->inputs, linear->inputs * sizeof *scales);
    }
    arena_free(&arena);
    return ok;
}

/* An input whose factor is zero, or would become zero or infinite, is left unscaled. */
static void norm_divide(const Tensor *norm, float offset, float *weights, float *scales)
{
    for (size_t i = 0; i < norm->elements; i++) {
        float factor = weights[i] + offset;
        float stored = element_round(norm->type, factor / scales[i] - offset);
        float scale = factor / (stored + offset);
        bool is_usable = isfinite(scale) && scale > 0;
        weights[i] = is_usable ? stored : weights[i];
        scales[i] = is_usable ? scale : 1;
    }
}

static bool floats_write(const Quantizer *quantizer, const Tensor *tensor, const float *values, Arena *arena,
                         Error *error)
{
    char *elements = arena_array(arena, char, tensor->bytes);
    if (!elements)
        return fail_memory(error);
    for (size_t i = 0; i < tensor->elements; i++)
        element_narrow(tensor->type, values[i], elements, i);
    return shards_write(&quantizer->shards, tensor, PART_WHOLE, elements, error);
}

bool scales_fold(const Quantizer *quantizer, const LinearGroup *linear, float *scales, Error *error)
{
    Arena arena = {0};
    float *norm = tensor_copy(linear->norm, &arena, error);
    if (norm)
        norm_divide(linear->norm, quantizer->scheme.norm_offset, norm, scales);
    bool ok = norm && floats_write(quantizer, linear->norm, norm, &arena, error);
    for (size_t i = 0; ok && i < GROUP_RATES && linear->rates[i]; i++) {
        float *weights = tensor_copy(linear->rates[i], &arena, error);
        for (size_t j = 0; weights && j < linear->rates[i]->elements; j++)
            weights[j] *= scales[j % linear->inputs];
        ok = weights && floats_write(quantizer, linear->rates[i], weights, &arena, error);
    }
    arena_free(&arena);
    return ok;
}
