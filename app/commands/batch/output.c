#include "commands/batch/output.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/system.h"
#include "commands/batch/identity.h"

enum { VERSION = 2 };
static const char format_name[] = "decisor-batch";

bool output_refuse(const Output *output, Error *error)
{
    Error reason = *error;
    return fail(error, DECISOR_ERROR_ARGUMENT,
                "cannot resume %s: %s; delete that file to start again, or name another output", output->name,
                reason.message);
}

static bool record_read(Output *output, const Json *record, Error *error)
{
    Checkpoint *at = &output->at;
    uint64_t version = 0;
    bool is_ours = json_is_string(json_get(record, "format"), format_name) &&
                   json_to_uint64(json_get(record, "version"), &version);
    if (is_ours && version > VERSION)
        return fail(error, DECISOR_ERROR_ARGUMENT, "a later release of Decisor began it");
    at->is_finished = json_is(json_get(record, "finished"), JSON_TRUE);
    if (!is_ours || !json_is(json_get(record, "job"), JSON_OBJECT) ||
        !json_to_uint64(json_get(record, "rows"), &at->rows) ||
        !json_to_uint64(json_get(record, "failed_rows"), &at->failed_rows) ||
        !json_to_uint64(json_get(record, "input_crc32"), &at->input_crc32) ||
        !json_to_uint64(json_get(record, "output_bytes"), &at->output_bytes) ||
        !json_to_uint64(json_get(record, "output_crc32"), &at->output_crc32))
        return fail(error, DECISOR_ERROR_ARGUMENT, "%s is damaged", output->record_path.text);
    return identity_check(json_get(record, "job"), output->identity, error);
}

static bool content_check(const Output *output, uint64_t size, Error *error)
{
    const Checkpoint *at = &output->at;
    bool is_same = size >= at->output_bytes && (!at->is_finished || size == at->output_bytes);
    uLong checksum = 0;
    for (uint64_t done = 0; is_same && done < at->output_bytes;) {
        char bytes[1 << 16];
        size_t length = at->output_bytes - done < sizeof bytes ? (size_t)(at->output_bytes - done) : sizeof bytes;
        if (!file_read_at(&(MappedFile){.descriptor = output->descriptor}, done, bytes, length, error))
            return false;
        checksum = crc32_z(checksum, (const Bytef *)bytes, length);
        done += length;
    }
    return (is_same && checksum == at->output_crc32) ||
           fail(error, DECISOR_ERROR_ARGUMENT, "it was changed after Decisor wrote it");
}

static bool checkpoint_load(Output *output, uint64_t size, Error *error)
{
    if (!file_exists(output->record_path.text))
        return fail(error, DECISOR_ERROR_ARGUMENT,
                    "%s exists, and has no %s to resume from; remove it, or name another output", output->name,
                    output->record_path.text);
    Arena arena = {0};
    const Json *record = json_parse_file(&arena, output->record_path.text, error);
    bool ok = record && record_read(output, record, error) && content_check(output, size, error);
    arena_free(&arena);
    return ok || output_refuse(output, error);
}

bool path_is_stream(const char *path)
{
    struct stat status;
    return strcmp(path, "/dev/stdout") == 0 || strncmp(path, "/dev/fd/", strlen("/dev/fd/")) == 0 ||
           (stat(path, &status) == 0 && !S_ISREG(status.st_mode));
}

bool output_is_version_1(const char *path)
{
    struct stat status;
    Path record_path;
    Arena arena = {0};
    Error ignored; /* output_open() will report it */
    uint64_t version = 0, bytes = 0;
    if (path && stat(path, &status) == 0 && status.st_size > 0 &&
        path_format(&record_path, &ignored, "%s.resume", path)) {
        const Json *record = json_parse_file(&arena, record_path.text, &ignored);
        json_to_uint64(json_get(record, "version"), &version);
        json_to_uint64(json_get(record, "output_bytes"), &bytes);
    }
    arena_free(&arena);
    return version == 1 && bytes > 0;
}

bool output_open(Output *output, const char *path, const Json *identity, Error *error)
{
    struct stat status;
    output->name = path ? path : "to standard output";
    output->identity = identity;
    output->is_resumable = path && !path_is_stream(path);
    output->descriptor =
        path ? open(path, (output->is_resumable ? O_RDWR | O_CREAT : O_WRONLY) | O_APPEND | O_CLOEXEC, 0666)
             : dup(STDOUT_FILENO);
    output->is_open = output->descriptor >= 0;
    if (!output->is_open)
        return fail_system(error, "cannot write %s", output->name);
    if (!output->is_resumable)
        return true;
    if (flock(output->descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return fail(error, DECISOR_ERROR_SYSTEM, "another `decisor batch` is writing %s", path);
    if (fstat(output->descriptor, &status) != 0)
        return fail_system(error, "cannot read %s", path);
    return path_format(&output->record_path, error, "%s.resume", path) &&
           (status.st_size == 0 || checkpoint_load(output, (uint64_t)status.st_size, error));
}

bool output_begin(Output *output, Error *error)
{
    if (output->is_resumable && ftruncate(output->descriptor, (off_t)output->at.output_bytes) != 0)
        return fail_system(error, "cannot write %s", output->name);
    return output_save(output, true, error);
}

bool output_write(Output *output, Text text, Error *error)
{
    if (!file_write_all(output->descriptor, output->name, text.data, text.length, error)) {
        Error ignored;
        (void)output_begin(output, &ignored);
        return false;
    }
    output->at.output_bytes += text.length;
    output->at.output_crc32 = crc32_z((uLong)output->at.output_crc32, (const Bytef *)text.data, text.length);
    return true;
}

bool output_save(Output *output, bool is_due, Error *error)
{
    if (!output->is_resumable || (!is_due && system_seconds() < output->saved_at + 1))
        return true;
    if (fsync(output->descriptor) != 0 && errno != EINVAL)
        return fail_system(error, "cannot write %s", output->name);
    const Checkpoint *at = &output->at;
    Buffer text = {0};
    buffer_append_string(&text, "{");
    json_add_string(&text, "format", format_name);
    json_add_count(&text, "version", output->is_version_1 ? 1 : VERSION);
    json_add_bool(&text, "finished", at->is_finished);
    json_add_count(&text, "rows", at->rows);
    json_add_count(&text, "failed_rows", at->failed_rows);
    json_add_count(&text, "input_crc32", at->input_crc32);
    json_add_count(&text, "output_bytes", at->output_bytes);
    json_add_count(&text, "output_crc32", at->output_crc32);
    json_add_key(&text, "job");
    json_write(&text, output->identity, JSON_COMPACT);
    buffer_append_string(&text, "}\n");
    bool ok = buffer_check(&text, error) && file_replace_durably(output->record_path.text, buffer_text(&text), error);
    buffer_free(&text);
    output->saved_at = system_seconds();
    return ok;
}

void output_close(Output *output)
{
    if (output->is_open)
        close(output->descriptor);
    output->is_open = false;
}
