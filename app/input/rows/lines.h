/* A stream's lines, as UTF-8. A reader may look ahead, and take fewer than it has seen. */
#ifndef DECISOR_INPUT_ROWS_LINES_H
#define DECISOR_INPUT_ROWS_LINES_H

#include "input/rows/stream.h"

enum { MAX_ROW_BYTES = 64 << 20, SAMPLE_LINES = 200, SAMPLE_BYTES = 4 << 20 };

typedef struct {
    Buffer text;       /* with its line break */
    const char *fault; /* why it has no text, or NULL */
    uint32_t checksum; /* CRC-32 of the stream up to this line's end */
    uint64_t end;      /* how many bytes that is */
} Line;

/* Starts zeroed. */
typedef struct {
    Stream stream;
    Buffer pending; /* what has been read and is not a line yet, from `start` on */
    size_t start;
    bool is_drained;
    Buffer seen; /* Lines, from `first` on */
    size_t first;
    uint64_t bytes_read, bytes_cut; /* as the stream gives them */
    uint32_t running_checksum;

    /* Of the lines that were taken: */
    uint64_t count, end;
    uint32_t checksum;
} Lines;

/* `*line` is NULL past the end, and lasts until the next call. Bytes that do not fit the encoding are a failure. */
bool lines_peek(Lines *lines, size_t ahead, const Line **line, Error *error);
void lines_take(Lines *lines, size_t count);

/* Takes lines until `count` have been taken in all, or there are no more. */
bool lines_skip(Lines *lines, uint64_t count, Error *error);

/* Whether a look that far ahead stays in the sample, from which a file's layout is judged. */
bool lines_are_in_sample(const Lines *lines, size_t ahead);

/* Whether there is more to read without waiting. */
bool lines_are_ready(const Lines *lines);

/* The share of a regular file that has been taken; 0 for a pipe. */
double lines_progress(const Lines *lines);
void lines_close(Lines *lines);

#endif
