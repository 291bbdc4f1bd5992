#include "package/format.h"
#include "package/layout.h"

static bool layout_read(Package *package, Error *error)
{
    package->config = package->backbone_config = files_read_json(&package->files, "config.json", error);
    if (!package->config)
        return false;
    if (json_get(package->config, "decision_format"))
        return decision2_layout_read(package, error);
    bool has_settings = false;
    return files_probe(&package->files, SETTINGS_NAME, &has_settings, error) &&
           (has_settings ? decision3_layout_read(package, error) : stock_layout_read(package, error));
}

bool package_open(Package *package, PackageSource source, Error *error)
{
    *package = (Package){.files = {.source = source, .arena = &package->arena}, .backbone_folder = ""};
    return layout_read(package, error) &&
           (package->tokenizer_config = files_open(&package->files, "tokenizer_config.json", error)) &&
           (package->tokenizer = files_open(&package->files, "tokenizer.json", error));
}

typedef bool (*WeightVisitor)(Package *package, const char *name, TensorSet *set, Error *error);

static bool shard_is_new(const Json *map, size_t index)
{
    for (size_t i = index; i-- > 0;)
        if (text_compare(json_text(&map->members[i].value), json_text(&map->members[index].value)) == 0)
            return false;
    return true;
}

static bool shards_visit(Package *package, const char *index_name, WeightVisitor visit, Error *error)
{
    const Json *index = files_read_json(&package->files, index_name, error);
    if (!index)
        return false;
    const Json *map = json_get(index, "weight_map");
    if (!json_is(map, JSON_OBJECT))
        return fail(error, DECISOR_ERROR_MODEL, "%s: weight_map must be an object", index_name);
    for (size_t i = 0; i < map->count; i++) {
        const char *shard = json_string(&map->members[i].value);
        Path name;
        if (!shard)
            return fail(error, DECISOR_ERROR_MODEL, "%s: weight_map must hold file names", index_name);
        if (shard_is_new(map, i) && (!path_format(&name, error, "%s%s", package->backbone_folder, shard) ||
                                     !visit(package, name.text, &package->tensors, error)))
            return false;
    }
    return true;
}

static bool weights_visit(Package *package, WeightVisitor visit, Error *error)
{
    Path index;
    Path single;
    bool sharded = false;
    return path_format(&index, error, "%smodel.safetensors.index.json", package->backbone_folder) &&
           path_format(&single, error, "%smodel.safetensors", package->backbone_folder) &&
           files_probe(&package->files, index.text, &sharded, error) &&
           (!package->head_file || visit(package, package->head_file, &package->head_tensors, error)) &&
           (sharded ? shards_visit(package, index.text, visit, error)
                    : visit(package, single.text, &package->tensors, error));
}

static bool weights_fetch(Package *package, const char *name, TensorSet *set, Error *error)
{
    (void)set;
    return files_fetch(&package->files, name, error);
}

static bool weights_read(Package *package, const char *name, TensorSet *set, Error *error)
{
    const PackageFile *file = files_open(&package->files, name, error);
    return file && safetensors_read(&package->arena, &file->mapping, file->name, set, error);
}

bool package_fetch_weights(Package *package, Error *error)
{
    return weights_visit(package, weights_fetch, error);
}

bool package_load_weights(Package *package, Error *error)
{
    return weights_visit(package, weights_read, error) &&
           format_assemble(package->backbone_config, &package->tensors, &package->format, &package->arena, error) &&
           backbone_bind(&package->backbone, &package->tensors, &package->arena, error) &&
           (package->kind != PACKAGE_DECISION2 || decision2_counts_check(package, error)) &&
           (package->kind != PACKAGE_DECISION3 || decision3_counts_check(package, error));
}

uint64_t package_parameters(const Package *package)
{
    const Backbone *tower = package->backbone.tower;
    return package->backbone.parameters + (tower ? tower->parameters : 0) + tensor_set_elements(&package->head_tensors);
}

void package_release_weights(const Package *package)
{
    for (const PackageFile *file = package->files.opened; file; file = file->next)
        file_release(&file->mapping, file->mapping.data, file->mapping.size);
}

void package_close(Package *package)
{
    files_close(&package->files);
    arena_free(&package->arena);
}
