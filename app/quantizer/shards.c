#include "quantizer/shards.h"

#include <inttypes.h>

enum { WIDEST_ELEMENT = 8, COPY_BYTES = 1 << 20 };

typedef struct Shard {
    const char *name;
    StagedFile file;
    uint64_t data_start;
    struct Shard *next;
} Shard;

typedef struct Placement {
    Shard *shard;
    bool is_quantized;
    uint64_t offsets[PART_COUNT]; /* from the start of the data */
} Placement;

static Placement *placement_of(const Shards *shards, const Tensor *tensor)
{
    return &shards->placements[tensor_find(shards->source, tensor->name) - shards->source->tensors];
}

static bool placement_has(const Placement *placement, TensorPart part)
{
    return placement->is_quantized != (part == PART_WHOLE);
}

/* The type, shape and size of a part. */
static Tensor part_describe(const Shards *shards, const Tensor *tensor, TensorPart part)
{
    size_t rows = tensor->shape[0];
    size_t groups = tensor->shape[1] / shards->group;
    size_t words = tensor->shape[1] / 8;
    size_t zero_rows = divide_up(rows, 8);
    size_t scale_bytes = rows * groups * element_bytes(tensor->type);
    switch (part) {
    case PART_LEVELS:
        return (Tensor){.type_name = "I32", .rank = 2, .shape = {rows, words}, .bytes = rows * words * 4};
    case PART_SCALES:
        return (Tensor){.type_name = tensor->type_name, .rank = 2, .shape = {rows, groups}, .bytes = scale_bytes};
    case PART_ZEROS:
        return (Tensor){.type_name = "I32", .rank = 2, .shape = {zero_rows, groups}, .bytes = zero_rows * groups * 4};
    case PART_SHAPE:
        return (Tensor){.type_name = "I64", .rank = 1, .shape = {2}, .bytes = 2 * sizeof(int64_t)};
    default:
        return *tensor;
    }
}

static void part_key_add(Buffer *text, const Tensor *tensor, TensorPart part)
{
    static const char *const endings[PART_COUNT] = {"", "_packed", "_scale", "_zero_point", "_shape"};
    Buffer name = {0};
    buffer_printf(&name, "%s%s", tensor->name, endings[part]);
    json_add_key_text(text, buffer_text(&name));
    text->failed |= name.failed;
    buffer_free(&name);
}

static void entry_write(Buffer *header, const Tensor *stored, uint64_t offset)
{
    buffer_append_string(header, "{");
    json_add_string(header, "dtype", stored->type_name);
    buffer_append_string(header, ",\"shape\":[");
    for (size_t axis = 0; axis < stored->rank; axis++)
        buffer_printf(header, "%s%zu", axis ? "," : "", stored->shape[axis]);
    buffer_printf(header, "],\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}", offset, offset + stored->bytes);
}

static size_t alignment_of(size_t bytes)
{
    size_t alignment = WIDEST_ELEMENT;
    while (bytes % alignment != 0)
        alignment /= 2;
    return alignment;
}

/* The format allows no gaps, so tensors are aligned by their order: those whose sizes keep the most alignment first. */
static uint64_t shard_lay_out(const Shards *shards, const Shard *shard, Buffer *header)
{
    uint64_t offset = 0;
    for (size_t alignment = WIDEST_ELEMENT; alignment > 0; alignment /= 2) {
        for (size_t i = 0; i < shards->source->count; i++) {
            const Tensor *tensor = &shards->source->tensors[i];
            Placement *placement = &shards->placements[i];
            for (TensorPart part = 0; placement->shard == shard && part < PART_COUNT; part++) {
                Tensor stored = part_describe(shards, tensor, part);
                if (!placement_has(placement, part) || alignment_of(stored.bytes) != alignment)
                    continue;
                part_key_add(header, tensor, part);
                entry_write(header, &stored, offset);
                placement->offsets[part] = offset;
                offset += stored.bytes;
            }
        }
    }
    return offset;
}

static bool shard_begin(Shards *shards, Shard *shard, const Staging *staging, Error *error)
{
    Buffer header = {0};
    buffer_append_string(&header, "{\"__metadata__\":{\"format\":\"pt\"}");
    shards->data_bytes += shard_lay_out(shards, shard, &header);
    buffer_append_string(&header, "}");
    buffer_printf(&header, "%*s", (int)(round_up(header.length, WIDEST_ELEMENT) - header.length), "");
    uint64_t length = header.length;
    shard->data_start = sizeof length + length;
    bool ok = buffer_check(&header, error) && staged_file_create(&shard->file, staging, shard->name, error) &&
              staged_file_write(&shard->file, 0, &length, sizeof length, error) &&
              staged_file_write(&shard->file, sizeof length, header.data, header.length, error);
    buffer_free(&header);
    return ok;
}

static Shard *shard_find(const Shards *shards, const char *name)
{
    Shard *shard = shards->first;
    while (shard && strcmp(shard->name, name) != 0)
        shard = shard->next;
    return shard;
}

static bool tensors_place(Shards *shards, const Scheme *scheme, Error *error)
{
    shards->placements = arena_array(&shards->arena, Placement, shards->source->count);
    if (!shards->placements)
        return fail_memory(error);
    for (size_t i = 0; i < shards->source->count; i++) {
        const char *name = shards->source->tensors[i].file_name;
        Shard *shard = shard_find(shards, name);
        if (!shard) {
            shard = arena_array(&shards->arena, Shard, 1);
            if (!shard)
                return fail_memory(error);
            *shard = (Shard){.name = name, .next = shards->first};
            shards->first = shard;
        }
        shards->placements[i].shard = shard;
    }
    for (const LinearGroup *linear = scheme->linears; linear < scheme->linears + scheme->linear_count; linear++)
        for (size_t i = 0; i < linear->matrix_count; i++)
            placement_of(shards, linear->matrices[i])->is_quantized = linear->is_quantized;
    return true;
}

/* Not through the mapping, which would make a large embedding table resident. */
static bool tensor_carry(const Tensor *tensor, const Placement *placement, char *chunk, Error *error)
{
    uint64_t from = (uint64_t)(tensor->data - tensor->file->data);
    uint64_t to = placement->shard->data_start + placement->offsets[PART_WHOLE];
    for (size_t done = 0; done < tensor->bytes; done += COPY_BYTES) {
        size_t length = size_min(COPY_BYTES, tensor->bytes - done);
        if (!file_read_at(tensor->file, from + done, chunk, length, error))
            return fail_within(error, "%s", tensor->file_name);
        if (!staged_file_write(&placement->shard->file, to + done, chunk, length, error))
            return false;
    }
    return true;
}

bool shards_open(Shards *shards, const TensorSet *source, const Scheme *scheme, const Staging *staging, Error *error)
{
    *shards = (Shards){.source = source, .group = scheme->group};
    char *chunk = arena_array(&shards->arena, char, COPY_BYTES);
    bool ok = chunk ? tensors_place(shards, scheme, error) : fail_memory(error);
    for (Shard *shard = shards->first; ok && shard; shard = shard->next)
        ok = shard_begin(shards, shard, staging, error);
    ok = ok && staging_require(staging, shards->data_bytes, error);
    for (size_t i = 0; ok && i < source->count; i++) {
        const Tensor *tensor = &source->tensors[i];
        int64_t shape[] = {(int64_t)tensor->shape[0], (int64_t)tensor->shape[1]};
        ok = shards->placements[i].is_quantized ? shards_write(shards, tensor, PART_SHAPE, shape, error)
                                                : tensor_carry(tensor, &shards->placements[i], chunk, error);
    }
    return ok;
}

bool shards_write(const Shards *shards, const Tensor *tensor, TensorPart part, const void *bytes, Error *error)
{
    const Placement *placement = placement_of(shards, tensor);
    return staged_file_write(&placement->shard->file, placement->shard->data_start + placement->offsets[part], bytes,
                             part_describe(shards, tensor, part).bytes, error);
}

bool shards_have_file(const Shards *shards, const char *name)
{
    return shard_find(shards, name) != NULL;
}

void shards_write_index(const Shards *shards, const char *folder, Buffer *text)
{
    buffer_printf(text, "{\"metadata\":{\"total_size\":%" PRIu64 "},\"weight_map\":{", shards->data_bytes);
    for (size_t i = 0; i < shards->source->count; i++) {
        for (TensorPart part = 0; part < PART_COUNT; part++) {
            if (!placement_has(&shards->placements[i], part))
                continue;
            part_key_add(text, &shards->source->tensors[i], part);
            json_write_string(text, text_of(shards->placements[i].shard->name + strlen(folder)));
        }
    }
    buffer_append_string(text, "}}");
}

bool shards_finish(Shards *shards, Error *error)
{
    for (Shard *shard = shards->first; shard; shard = shard->next)
        if (!staged_file_finish(&shard->file, error))
            return false;
    return true;
}

void shards_close(Shards *shards)
{
    for (Shard *shard = shards->first; shard; shard = shard->next)
        staged_file_close(&shard->file);
    arena_free(&shards->arena);
    *shards = (Shards){0};
}
