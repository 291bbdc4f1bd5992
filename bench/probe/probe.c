/* Usage: probe MODEL PRECISION ISA|best THREADS RUNS [CORES] < REQUEST
 *
 * Prints, as a line of JSON for each run, where a request's time goes and what the CPU's limit is. The linker's --wrap
 * puts the clocks in, so the library has none.
 *
 * With CORES, the work is divided as for that many threads, but done by one. Each loop then counts for the time that
 * its items would take on that many cores, each going to the first that is free. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "backend/cpu/attention.h"
#include "backend/cpu/backend.h"
#include "backend/cpu/delta.h"
#include "backend/cpu/matmul.h"
#include "limit.h"

enum { MAX_CORES = 256, MAX_REQUEST_BYTES = 1 << 22 };

static struct Times {
    double projections, attention, delta, operations;
    double spared; /* by the cores that are imagined */
} times;
static size_t imagined_cores;

static double now(void)
{
    return system_seconds() - times.spared;
}

/* NOLINTBEGIN(bugprone-reserved-identifier) */
#define WRAPS(result, name, ...)       \
    result __real_##name(__VA_ARGS__); \
    result __wrap_##name(__VA_ARGS__); \
    result __wrap_##name(__VA_ARGS__)

WRAPS(size_t, pool_threads, const Pool *pool)
{
    return imagined_cores ? imagined_cores : __real_pool_threads(pool);
}

WRAPS(void, pool_run, Pool *pool, size_t count, PoolTask task, void *context)
{
    if (!imagined_cores) {
        __real_pool_run(pool, count, task, context);
        return;
    }
    double busy[MAX_CORES] = {0};
    double longest = 0;
    double begin = system_seconds();
    for (size_t item = 0; item < count; item++) {
        size_t core = 0;
        for (size_t i = 1; i < imagined_cores; i++)
            core = busy[i] < busy[core] ? i : core;
        double start = system_seconds();
        task(context, item, 0);
        busy[core] += system_seconds() - start;
        longest = fmax(longest, busy[core]);
    }
    times.spared += system_seconds() - begin - longest;
}

WRAPS(void, project_panels, const CpuPass *pass, Projection *projection, TokenSpan span, Matrix input, Matrix output,
      size_t first_panel, size_t end_panel)
{
    double start = now();
    __real_project_panels(pass, projection, span, input, output, first_panel, end_panel);
    times.projections += now() - start;
    times.operations += 2.0 * (double)(span.count * projection->inputs * (end_panel - first_panel) * PANEL);
}

WRAPS(void, project, const CpuPass *pass, Projection *projection, TokenSpan span, Matrix input, Matrix output)
{
    __wrap_project_panels(pass, projection, span, input, output, 0, projection->panels);
}

WRAPS(void, attention_forward, CpuPass *pass, CpuLayer *layer, const Block *block)
{
    double start = now() - times.projections;
    __real_attention_forward(pass, layer, block);
    times.attention += now() - times.projections - start;
}

WRAPS(void, delta_forward, CpuPass *pass, CpuLayer *layer, const Block *block)
{
    double start = now() - times.projections;
    __real_delta_forward(pass, layer, block);
    times.delta += now() - times.projections - start;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static bool request_probe(decisor_model *model, const decisor_request *request, double limit, Error *error)
{
    char *response = NULL;
    times = (struct Times){0};
    double start = now();
    if (decisor_ask(model, request, &response, error) != DECISOR_OK)
        return false;
    printf("{\"seconds\": %g, \"projections\": %g, \"attention\": %g, \"delta\": %g, \"operations\": %g, "
           "\"limit\": %g}\n",
           now() - start, times.projections, times.attention, times.delta, times.operations, limit);
    decisor_free(response);
    return true;
}

int main(int count, char **words)
{
    static char body[MAX_REQUEST_BYTES];
    imagined_cores = count > 6 ? strtoul(words[6], NULL, 10) : 0;
    if (count < 6 || imagined_cores > MAX_CORES) {
        fputs("usage: probe MODEL PRECISION ISA|best THREADS RUNS [CORES] < REQUEST\n", stderr);
        return 2;
    }
    Error error;
    decisor_model *model = NULL;
    decisor_request request = {.size = sizeof request, .json = body, .json_bytes = fread(body, 1, sizeof body, stdin)};
    decisor_options options = {.size = sizeof options,
                               .precision = words[2],
                               .isa = cpu_isa_choose(strcmp(words[3], "best") == 0 ? NULL : words[3], &error),
                               .threads = (uint32_t)size_max(strtoul(words[4], NULL, 10), 1),
                               .flags = DECISOR_NO_CACHE};
    Pool *pool = options.isa ? pool_create(options.threads, &error) : NULL;
    bool ok = pool && decisor_open(words[1], &options, &model, &error) == DECISOR_OK;
    for (size_t runs = strtoul(words[5], NULL, 10); ok && runs > 0; runs--)
        ok = request_probe(model, &request, imagined_cores ? 0 : limit_measure(options.isa, pool), &error);
    if (!ok)
        fprintf(stderr, "probe: %s\n", error.message);
    decisor_close(model);
    pool_free(pool);
    return !ok;
}
