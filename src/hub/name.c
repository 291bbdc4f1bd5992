#include "hub/name.h"

#include "base/file.h"

bool name_is_hex(const char *name, size_t digits)
{
    return strspn(name, "0123456789abcdef") == digits && name[digits] == '\0';
}

static size_t word_length(const char *name)
{
    return strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-");
}

bool name_is_etag(const char *name)
{
    size_t length = word_length(name);
    return length > 0 && length <= ETAG_BYTES && name[length] == '\0' && !strchr(name, '.');
}

bool name_is_path(const char *name)
{
    for (const char *at = name; *at; at++)
        if ((unsigned char)*at < 0x20 || *at == 0x7F)
            return false;
    return path_is_contained(name);
}

/* The cache writes the slash as "--", so a part may neither hold that nor end or begin with half of it. */
static bool part_is_valid(Text part)
{
    return part.length > 0 && part.length <= NAME_PART_BYTES && word_length(part.data) == part.length &&
           !strchr(".-", part.data[0]) && !strchr(".-", part.data[part.length - 1]) && !text_contains(part, "--") &&
           !text_contains(part, "..");
}

bool name_is_repository(Text name)
{
    Text owner = {name.data, strcspn(name.data, "/")};
    return owner.length < name.length && part_is_valid(owner) &&
           part_is_valid((Text){name.data + owner.length + 1, name.length - owner.length - 1});
}

bool name_parse(const char *name, ModelName *parsed, Error *error)
{
    Text repository = {name, strcspn(name, "@")};
    const char *revision = name[repository.length] ? name + repository.length + 1 : "main";
    if (!name_is_repository(repository))
        return fail(error, DECISOR_ERROR_ARGUMENT, "\"%.400s\" is not a hub id (owner/model)", name);
    if (!name_is_path(revision) || strlen(revision) >= sizeof parsed->revision)
        return fail(error, DECISOR_ERROR_ARGUMENT, "\"%.400s\": the revision after @ must be a branch, tag or commit",
                    name);
    *parsed = (ModelName){0};
    memcpy(parsed->repository, repository.data, repository.length);
    memcpy(parsed->revision, revision, strlen(revision) + 1);
    return true;
}
