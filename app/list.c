#include "backend/module.h"
#include "base/decimal.h"
#include "base/system.h"
#include "command.h"
#include "hub/hub.h"
#include "package/package.h"
#include "terminal.h"

typedef struct {
    const char *name; /* the short one, or NULL */
    CachedSnapshot snapshot;
    bool is_downloaded;
} Entry;

static bool base_find(void *snapshot, const char *name, PackageSource *source, Error *error)
{
    HubSnapshot *base = *(HubSnapshot **)snapshot = hub_open(name, (HubOptions){.offline = true}, error);
    *source = (PackageSource){.folder = base ? hub_folder(base) : NULL};
    return base != NULL;
}

/* Whether the folder holds a model that runs here, weights and all. The cache is shared, so it holds others too. */
static bool folder_is_complete(const char *folder)
{
    Package package;
    Error ignored;
    HubSnapshot *base = NULL;
    PackageSource source = {.folder = folder, .open_base = base_find, .base_context = &base};
    bool ok = package_open(&package, source, &ignored) && package_fetch_weights(&package, &ignored);
    package_close(&package);
    hub_close(base);
    return ok;
}

static Entry *entries_gather(Arena *arena, size_t *count, Error *error)
{
    size_t known_count = 0;
    size_t cached_count = 0;
    CachedSnapshot *cached = NULL;
    const KnownModel *known = hub_known_models(&known_count);
    if (!hub_list(arena, &cached, &cached_count, error))
        return NULL;
    Entry *entries = arena_array(arena, Entry, known_count + cached_count);
    if (!entries) {
        (void)fail_memory(error);
        return NULL;
    }
    for (*count = 0; *count < known_count; ++*count)
        entries[*count] = (Entry){
            known[*count].name, {.repository = known[*count].repository, .commit = known[*count].revision}, false};
    for (size_t i = 0; i < cached_count; i++) {
        size_t at = 0;
        while (at < known_count && (strcmp(known[at].repository, cached[i].repository) != 0 ||
                                    strcmp(known[at].revision, cached[i].commit) != 0))
            at++;
        bool is_complete = folder_is_complete(cached[i].folder);
        if (at < known_count)
            entries[at] = (Entry){known[at].name, cached[i], is_complete};
        else if (is_complete)
            entries[(*count)++] = (Entry){NULL, cached[i], true};
    }
    return entries;
}

static void entry_write_json(Buffer *text, const Entry *entry)
{
    json_add_comma(text);
    buffer_append_string(text, "{");
    json_add_string(text, "name", entry->name);
    json_add_string(text, "repository", entry->snapshot.repository);
    json_add_string(text, "revision", entry->snapshot.commit);
    json_add_bool(text, "downloaded", entry->is_downloaded);
    json_add_string(text, "folder", entry->snapshot.folder);
    json_add_count(text, "bytes", entry->snapshot.bytes);
    buffer_append_string(text, "}");
}

static void device_write(Buffer *text, const DeviceFacts *device, bool as_json)
{
    if (!as_json) {
        buffer_printf(text, "\n%-10s %9s %9s  %s", device->name, bytes_text(device->free_bytes).text,
                      bytes_text(device->total_bytes).text, device->description);
        return;
    }
    json_add_comma(text);
    buffer_append_string(text, "{");
    json_add_string(text, "name", device->name);
    json_add_string(text, "description", device->description);
    json_add_count(text, "free_bytes", device->free_bytes);
    json_add_count(text, "total_bytes", device->total_bytes);
    buffer_append_string(text, "}");
}

static bool devices_list(bool as_json, Error *error)
{
    DeviceFacts devices[1 + MAX_DEVICES] = {{.name = "cpu", .total_bytes = system_memory_bytes()}};
    devices[0].free_bytes = size_min(system_free_bytes(), devices[0].total_bytes);
    (void)snprintf(devices[0].description, sizeof devices[0].description, "Decisor's own kernels: %s, cores: %zu",
                   cpu_isa_choose(NULL, error), system_core_count());
    const Module *module = module_load(error);
    if (!module)
        terminal_note("%s", error->message);
    size_t count = 1 + (module ? module->list(devices + 1) : 0);
    Buffer text = {0};
    buffer_append_string(&text, as_json ? "{\"devices\":[" : "NAME            FREE    MEMORY  DESCRIPTION");
    for (size_t i = 0; i < count; i++)
        device_write(&text, &devices[i], as_json);
    buffer_append_string(&text, as_json ? "]}" : "");
    return output_line(&text, error);
}

static bool list_run(const Arguments *arguments, Error *error)
{
    if (argument_last(arguments, OPTION_DEVICES))
        return devices_list(argument_last(arguments, OPTION_JSON), error);
    static const char row[] = "%-9s %-40s %-9.8s %s";
    Arena arena = {0};
    Buffer text = {0};
    size_t count = 0;
    const Entry *entries = entries_gather(&arena, &count, error);
    bool as_json = argument_last(arguments, OPTION_JSON);
    if (as_json)
        buffer_append_string(&text, "{\"models\":[");
    else
        buffer_printf(&text, row, "NAME", "REPOSITORY", "REVISION", "DOWNLOADED");
    for (const Entry *entry = entries; entries && entry < entries + count; entry++) {
        if (as_json) {
            entry_write_json(&text, entry);
            continue;
        }
        CountText size = bytes_text(entry->snapshot.bytes);
        const char *missing = entry->snapshot.folder ? "partly" : "no";
        buffer_append_string(&text, "\n");
        buffer_printf(&text, row, entry->name ? entry->name : "-", entry->snapshot.repository, entry->snapshot.commit,
                      entry->is_downloaded ? size.text : missing);
    }
    buffer_append_string(&text, as_json ? "]}" : "");
    bool ok = entries && output_line(&text, error);
    buffer_free(&text);
    arena_free(&arena);
    return ok;
}

const Command list_command = {.name = "list",
                              .summary = "List the short names, and the downloaded models that Decisor can run",
                              .usage = "[--devices] [--json]",
                              .examples = "  decisor list\n  decisor list --devices\n",
                              .options = OPTION_BIT(OPTION_DEVICES) | OPTION_BIT(OPTION_JSON),
                              .run = list_run};
