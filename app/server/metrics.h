/* Counters and histograms, in Prometheus's text format. Each set has a lock, and may be used from any thread. */
#ifndef DECISOR_SERVER_METRICS_H
#define DECISOR_SERVER_METRICS_H

#include <pthread.h>

#include "base/buffer.h"

enum { BUCKET_COUNT = 16, MAX_ENDPOINTS = 24, STATUS_LIMIT = 600 };

typedef struct {
    uint64_t buckets[BUCKET_COUNT];
    uint64_t count;
    double sum;
} Histogram;

typedef enum { MEASURE_QUEUE, MEASURE_FORWARD, MEASURE_ROWS, MEASURE_TOKENS, MEASURE_COUNT } Measure;

typedef struct {
    pthread_mutex_t lock;
    Histogram histograms[MEASURE_COUNT];
} ModelMetrics;

typedef struct {
    pthread_mutex_t lock;
    struct {
        const char *name;
        Histogram seconds;
        uint64_t statuses[STATUS_LIMIT];
    } endpoints[MAX_ENDPOINTS];
} HttpMetrics;

/* `endpoint` must last, and be one of a few. */
void http_metrics_add(HttpMetrics *metrics, const char *endpoint, unsigned status, double seconds);
void http_metrics_write(Buffer *output, HttpMetrics *metrics);

void model_metrics_add(ModelMetrics *metrics, Measure measure, double value);
Histogram model_metrics_read(ModelMetrics *metrics, Measure measure);

/* All samples of a metric must follow its one heading. */
void metric_write_heading(Buffer *output, const char *name, const char *type, const char *help);
void measure_write_heading(Buffer *output, Measure measure);
void measure_write(Buffer *output, Measure measure, const char *labels, Histogram histogram);

/* Appends name="value" to a list of labels. */
void label_add(Buffer *labels, const char *name, const char *value);

#endif
