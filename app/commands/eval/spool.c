#include "commands/eval/spool.h"

#include <stdlib.h>
#include <unistd.h>

enum { HELD_BYTES = 4 << 20 };

static bool file_make(Spool *spool, Error *error)
{
    const char *folder = getenv("TMPDIR");
    folder = folder && *folder ? folder : "/tmp";
    if (!path_format(&spool->path, error, "%s/decisor-XXXXXX", folder))
        return false;
    spool->descriptor = mkstemp(spool->path.text);
    spool->has_file = spool->descriptor >= 0;
    if (!spool->has_file)
        return fail_system(error, "cannot write in %s", folder);
    (void)unlink(spool->path.text);
    return true;
}

bool spool_add(Spool *spool, Text text, SpoolEntry *entry, Error *error)
{
    if (spool->held.length + text.length <= HELD_BYTES) {
        *entry = (SpoolEntry){false, spool->held.length, text.length};
        buffer_append_text(&spool->held, text);
        return buffer_check(&spool->held, error);
    }
    *entry = (SpoolEntry){true, spool->file_bytes, text.length};
    spool->file_bytes += text.length;
    return ((spool->has_file || file_make(spool, error)) &&
            file_write_all(spool->descriptor, spool->path.text, text.data, text.length, error)) ||
           fail_within(error, "the rows need a temporary file, whose folder TMPDIR sets");
}

bool spool_read(const Spool *spool, SpoolEntry entry, Buffer *text, Error *error)
{
    void *room = buffer_extend(text, entry.length);
    if (!room)
        return fail_memory(error);
    if (entry.is_in_file)
        return file_read_at(&(MappedFile){.descriptor = spool->descriptor}, entry.offset, room, entry.length, error);
    memcpy(room, spool->held.data + entry.offset, entry.length);
    return true;
}

void spool_free(Spool *spool)
{
    if (spool->has_file)
        close(spool->descriptor);
    buffer_free(&spool->held);
    spool->has_file = false;
}
