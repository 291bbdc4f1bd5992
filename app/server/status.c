#include "server/status.h"

#include <inttypes.h>

#include "server/lost_pages.h"

/* A step is one block of tokens through one layer: seconds at worst, for the largest model on one slow core. */
static const double stalled_seconds = 300;

static size_t loaded_count(const Server *server)
{
    return server->phase >= PHASE_READY ? server->model_count : 0;
}

/* Why a model fails every request, or NULL. */
static const char *failure_reason(const Server *server)
{
    Error ignored;
    bool has_changed_files = !lost_pages_check(&ignored);
    for (size_t i = 0; i < loaded_count(server); i++) {
        ModelStatus status = model_status(server->models[i].opened.model);
        if (status.has_lost_device)
            return "a model's device is lost";
        has_changed_files |= status.has_changed_files;
    }
    return has_changed_files ? "a model's files were changed while it was open" : NULL;
}

/* Why only a restart helps, or NULL. */
static const char *lasting_fault(const Server *server)
{
    for (size_t i = 0; i < loaded_count(server); i++)
        if (model_status(server->models[i].opened.model).step_seconds > stalled_seconds)
            return "a forward pass has stopped moving";
    return failure_reason(server);
}

static void phase_write(Buffer *output, Phase phase, const char *fault)
{
    static const char *const statuses[] = {"loading", "warming", "ready", "degraded"};
    json_add_string(output, "status", fault ? "degraded" : statuses[phase]);
    json_add_string(output, "reason", phase == PHASE_DRAINING ? "the server is shutting down" : fault);
}

void health_handle(Call *call)
{
    const Server *server = call->server;
    Buffer *output = &call->reply;
    Phase phase = server->phase;
    const char *fault = failure_reason(server);
    size_t count = phase >= PHASE_READY ? server->model_count : 0;
    buffer_append_string(output, "{\"api_version\":\"" API_VERSION "\"");
    phase_write(output, phase, fault);
    json_add_string(output, "model", count > 0 ? server->models[0].facts.name : NULL);
    if (count > 1) {
        buffer_append_string(output, ",\"models\":{");
        for (size_t i = 0; i < count; i++) {
            json_add_key(output, server->models[i].facts.name);
            buffer_append_string(output, "{");
            phase_write(output, phase, fault);
            buffer_append_string(output, "}");
        }
        buffer_append_string(output, "}");
    }
    buffer_append_string(output, "}");
    call->status = phase == PHASE_READY && !fault ? 200 : 503;
}

void liveness_handle(Call *call)
{
    const char *fault = lasting_fault(call->server);
    call->status = fault ? 503 : 200;
    buffer_append_string(&call->reply, "{\"api_version\":\"" API_VERSION "\"");
    json_add_string(&call->reply, "status", fault ? "stalled" : "alive");
    if (fault)
        json_add_string(&call->reply, "reason", fault);
    buffer_append_string(&call->reply, "}");
}

typedef enum { STAT_INFO, STAT_MEMORY, STAT_CACHE, STAT_QUEUE, STAT_TOKENS, STAT_COUNT } ModelStat;

static void stat_write(Buffer *output, ModelStat stat, const char *name, ServedModel *served)
{
    const ModelFacts *model = &served->facts;
    ModelStatus status = model_status(served->opened.model);
    const double values[STAT_COUNT] = {1, (double)model->weight_bytes, (double)status.cache_bytes,
                                       (double)status.queued_jobs,
                                       model_metrics_read(&served->metrics, MEASURE_TOKENS).sum};
    Buffer labels = {0};
    label_add(&labels, "model", model->name);
    if (stat == STAT_INFO) {
        label_add(&labels, "family", model->family);
        label_add(&labels, "precision", model->precision);
        label_add(&labels, "isa", model->isa);
    }
    buffer_printf(output, "decisor_%s{%s} %.0f\n", name, buffer_text(&labels).data, values[stat]);
    output->failed |= labels.failed;
    buffer_free(&labels);
}

static void model_metrics_write(Buffer *output, ServedModel *models, size_t count)
{
    static const struct {
        const char *name, *type, *help;
    } stats[STAT_COUNT] = {{"model_info", "gauge", "Always 1; the labels say how the model runs."},
                           {"model_memory_bytes", "gauge", "Size of the weights that are in use."},
                           {"cache_bytes", "gauge", "Prefixes and answers kept across requests."},
                           {"queue_depth", "gauge", "Requests that are waiting or running."},
                           {"computed_tokens_total", "counter", "Tokens computed, after sharing and caching."}};
    for (ModelStat stat = 0; stat < STAT_COUNT; stat++) {
        metric_write_heading(output, stats[stat].name, stats[stat].type, stats[stat].help);
        for (size_t i = 0; i < count; i++)
            stat_write(output, stat, stats[stat].name, &models[i]);
    }
    Buffer labels = {0};
    for (Measure measure = 0; measure < MEASURE_COUNT; measure++) {
        measure_write_heading(output, measure);
        for (size_t i = 0; i < count; i++) {
            buffer_truncate(&labels, 0);
            label_add(&labels, "model", models[i].facts.name);
            measure_write(output, measure, buffer_text(&labels).data, model_metrics_read(&models[i].metrics, measure));
        }
    }
    output->failed |= labels.failed;
    buffer_free(&labels);
}

void metrics_handle(Call *call)
{
    Server *server = call->server;
    Buffer *output = &call->reply;
    metric_write_heading(output, "ready", "gauge", "1 while questions are being answered.");
    buffer_printf(output, "decisor_ready %d\n", server->phase == PHASE_READY && !failure_reason(server));
    metric_write_heading(output, "live", "gauge",
                         "0 when a forward pass has stalled, or a model's files have changed.");
    buffer_printf(output, "decisor_live %d\n", !lasting_fault(server));
    metric_write_heading(output, "log_dropped_lines_total", "counter", "Lines that standard error did not take.");
    buffer_printf(output, "decisor_log_dropped_lines_total %" PRIu64 "\n", log_dropped_lines(server->log));
    http_metrics_write(output, &server->metrics);
    model_metrics_write(output, server->models, loaded_count(server));
    call->content_type = "text/plain; version=0.0.4";
    call->status = 200;
}
