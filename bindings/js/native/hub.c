/* hub/hub.h, where the host does the downloading: a name only becomes a folder, whose path spells out its address. */
#include "hub/hub.h"

#include <stdlib.h>

#include "hub/name.h"

struct HubSnapshot {
    ModelName name;
    Path folder;
};

static bool folder_spell(HubSnapshot *snapshot, Error *error)
{
    const ModelName *name = &snapshot->name;
    int owner = (int)strcspn(name->repository, "/");
    if (strchr(name->revision, '/'))
        return fail(error, DECISOR_ERROR_ARGUMENT, "the revision \"%s\" has a slash; name its commit", name->revision);
    return path_format(&snapshot->folder, error, "/hub/models--%.*s--%s/snapshots/%s", owner, name->repository,
                       name->repository + owner + 1, name->revision);
}

HubSnapshot *hub_open(const char *name, HubOptions options, Error *error)
{
    (void)options;
    HubSnapshot *snapshot = malloc(sizeof *snapshot);
    if (snapshot ? name_parse(name, &snapshot->name, error) && folder_spell(snapshot, error) : fail_memory(error))
        return snapshot;
    free(snapshot);
    return NULL;
}

bool hub_fetch(HubSnapshot *snapshot, const char *file, bool required, Error *error)
{
    Path path;
    return path_format(&path, error, "%s/%s", snapshot->folder.text, file) &&
           (!required || file_exists(path.text) ||
            fail(error, DECISOR_ERROR_UNAVAILABLE, "the hub has no %s for %s@%s", file, snapshot->name.repository,
                 snapshot->name.revision));
}

bool hub_finish(HubSnapshot *snapshot, Error *error)
{
    (void)snapshot;
    (void)error;
    return true;
}

const char *hub_folder(const HubSnapshot *snapshot)
{
    return snapshot->folder.text;
}

const char *hub_repository(const HubSnapshot *snapshot)
{
    return snapshot->name.repository;
}

const char *hub_commit(const HubSnapshot *snapshot)
{
    return snapshot->name.revision;
}

void hub_close(HubSnapshot *snapshot)
{
    free(snapshot);
}
