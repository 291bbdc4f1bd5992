/* Where a job's rows go, and for a file the record beside it from which the job resumes.
 *
 * The record says how many bytes of the output are whole rows. It is replaced, in one step, only after those bytes are
 * on the disk. A resumed job cuts the output there, and answers the later rows again, to the same bytes. */
#ifndef DECISOR_COMMANDS_BATCH_OUTPUT_H
#define DECISOR_COMMANDS_BATCH_OUTPUT_H

#include "base/file.h"
#include "base/json.h"

typedef struct {
    uint64_t rows, failed_rows;
    uint64_t input_crc32; /* up to the end of those rows */
    uint64_t output_bytes, output_crc32;
    bool is_finished;
} Checkpoint;

/* Starts zeroed. */
typedef struct {
    const char *name;
    int descriptor;
    bool is_open, is_resumable;
    bool is_version_1; /* set by the caller; such a job keeps its version to the end */
    Path record_path;
    const Json *identity;
    Checkpoint at;
    double saved_at;
} Output;

/* A pipe or a device, which cannot be resumed. */
bool path_is_stream(const char *path);

/* Whether `path`, which may be NULL, holds rows of a job of version 1. */
bool output_is_version_1(const char *path);

/* `path` is NULL for standard output. Changes nothing that is there already; `at` tells how far it got. */
bool output_open(Output *output, const char *path, const Json *identity, Error *error);

/* Drops what lies past the checkpoint. */
bool output_begin(Output *output, Error *error);

/* Writes all of `text` or none. The caller then moves the counts in `at` on. */
bool output_write(Output *output, Text text, Error *error);

/* Unless `is_due`, at most once a second. */
bool output_save(Output *output, bool is_due, Error *error);

/* Puts the way out after the reason that `error` holds. Always false. */
bool output_refuse(const Output *output, Error *error);
void output_close(Output *output);

#endif
