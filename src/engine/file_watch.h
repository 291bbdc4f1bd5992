/* Notices when a file that a model has mapped is written to. Used by one thread. */
#ifndef DECISOR_ENGINE_FILE_WATCH_H
#define DECISOR_ENGINE_FILE_WATCH_H

#include "engine/model.h"

/* Starts zeroed. */
typedef struct {
    Buffer files;
    Error fault; /* once there is one, it stays: what was cached meanwhile may be wrong */
} FileWatch;

bool file_watch_start(FileWatch *watch, const Model *model, Error *error);

/* Sets `fault` if a file's content has changed. Deleting, replacing or touching a file does not change it. */
void file_watch_check(FileWatch *watch);
void file_watch_free(FileWatch *watch);

#endif
