/* The engine as the program and the bindings see it, where decisor.h is not enough: batches of requests, faults of
 * single questions, timings and status. Every function may be called from any thread. */
#ifndef DECISOR_ENGINE_ENGINE_H
#define DECISOR_ENGINE_ENGINE_H

#include "backend/driver.h"
#include "base/interrupt.h"
#include "fit/features.h"
#include "protocol/response.h"

typedef struct decisor_model Model;
typedef struct Job Job;

/* DECISOR_MODEL, or else "kai". */
const char *model_default_name(void);

/* A model is counted by reference. decisor_open() gives the first, and decisor_close() is model_release(). The last
 * release cancels what decisor_submit() has queued, and frees the model. NULL is harmless. */
Model *model_retain(Model *model);
void model_release(Model *model);

/* Of a model with weights. The strings are the model's; the three marked ones may be NULL. */
typedef struct {
    const char *name, *family;
    const char *repository, *revision, *identity; /* or NULL */
    const char *precision, *device, *isa;
    bool is_calibrated, is_repeatable, counts_state_once, reads_images, reads_videos;
    size_t max_input_tokens, validated_input_tokens, max_request_tokens;
    size_t threads, hidden, layer_count;
    uint64_t parameters, weight_bytes;
    int64_t written_at; /* when its files were, in seconds since 1970 */
} ModelFacts;

ModelFacts model_facts(const Model *model);

typedef struct {
    size_t queued_jobs, queued_tokens; /* waiting or running */
    size_t cache_bytes;
    double step_seconds;    /* how long the current step has been running; 0 when idle */
    bool has_changed_files; /* so every job fails */
    bool has_lost_device;   /* likewise */
} ModelStatus;

ModelStatus model_status(Model *model);

/* Called on the model's thread after each pass. Set it while no job is queued. */
typedef void (*PassObserver)(void *context, size_t rows, size_t tokens, double seconds);
void model_observe(Model *model, PassObserver observer, void *context);

/* What decisor_options names by a path, for a model that has had no job yet. The document is not kept. Each fails
 * unless it was made for the model's weights. */
bool model_take_calibration(Model *model, const Json *document, Error *error);
bool model_take_fit(Model *model, const Json *document, Error *error);

/* In WebAssembly a model has no thread, and works only here, a step at a time. */
typedef enum { WORK_IDLE, WORK_BUSY, WORK_WAITING /* for its device: come back soon */ } WorkStatus;
WorkStatus model_work(Model *model);

/* There too, decisor_open() cannot wait for a device. This takes a step of filling and checking it, and must have given
 * STEP_DONE before the first request. `done` is the share so far. */
StepStatus model_prepare(Model *model, double *done, Error *error);

/* Tokenizes requests that are answered as one, and must outlive the job. The job holds a reference to the model. Only
 * jobs of one `cache_salt` reuse one another's work. `interrupt` stops the decoding of media; past its deadline the job
 * is still made, and the questions that waited for that media have failed. */
Job *job_create(Model *model, Request *requests, size_t count, uint32_t cache_salt, Interrupt interrupt, Error *error);

/* A job that answers no question, and only pools each request's state at every depth. Once it has run, the state is the
 * job's, with `floats` means; or NULL, and the request's questions say why. */
Job *job_create_pooling(Model *model, Request *requests, size_t count, Error *error);
const PooledState *job_pooled_state(const Job *job, size_t request, size_t *floats);

/* Replaces the request's state by its first window, or by what options.overflow keeps of it. */
bool request_cut_state(const Model *model, Request *request, Error *error);

/* Queues the job and waits for it. `deadline` is on system_seconds(), or 0. Meanwhile it asks `is_wanted`, which may be
 * NULL, every 50 milliseconds, and cancels the job on a no. */
bool job_run(Job *job, double deadline, bool (*is_wanted)(void *context), void *context, Error *error);

typedef struct {
    double submitted_at, started_at, finished_at;
} JobTimes;

JobTimes job_times(const Job *job);
size_t job_memory_bytes(const Job *job);

/* How the model's responses are written, with this finished job's timings. */
ResponseStyle job_response_style(const Job *job);
void job_destroy(Job *job); /* NULL is harmless */

/* Writes the requests' counts of tokens together, as JSON, under the model's `name`. A prompt over the model's limit is
 * counted, not refused. On failure a request or its question may have the fault. */
bool requests_count(const Model *model, const char *name, Request *requests, size_t count, Interrupt interrupt,
                    Buffer *reply, Error *error);

/* A model with a short name, or one in the hub's cache that can run. */
typedef struct {
    const char *name;                  /* the short one, or NULL */
    const char *repository, *revision; /* for a GGUF, the first ends in ":tag" */
    const char *folder;                /* NULL when none of it is there */
    uint64_t bytes;
    bool is_downloaded;
} ListedModel;

ListedModel *models_list(Arena *arena, size_t *count, Error *error);

/* By its ending or its first bytes: Ollama keeps its files under their hashes, with no ending. */
bool path_is_gguf(const char *path);

#endif
