#include "input/file_format.h"

#define MAGIC(offset, bytes)     \
    offset,                      \
    {                            \
        bytes, sizeof(bytes) - 1 \
    }

static const struct {
    size_t offset;
    Text magic;
    const char *format;
    const char *unpacker; /* or NULL */
} formats[] = {{MAGIC(0, "\x1F\x8B"), "packed with gzip", "zcat"},
               {MAGIC(4, "1AY&SY"), "packed with bzip2 (bz2)", "bzcat"},
               {MAGIC(0, "\3757zXZ\0"), "packed with xz", "xzcat"},
               {MAGIC(0, "\x28\xB5\x2F\xFD"), "packed with zstd", "zstdcat"},
               {MAGIC(0, "\x04\x22\x4D\x18"), "packed with LZ4", "lz4cat"},
               {MAGIC(257, "ustar\0"), "a tar archive", "tar xOf"},
               {MAGIC(257, "ustar  \0"), "a tar archive", "tar xOf"},
               {MAGIC(0, "7z\xBC\xAF"), "a 7-Zip archive", NULL},
               {MAGIC(0, "PK\3\4"), "a spreadsheet, a document or a ZIP archive", NULL},
               {MAGIC(0, "\xD0\xCF\x11\xE0"), "a spreadsheet or a document", NULL},
               {MAGIC(0, "%PDF-"), "a PDF file", NULL},
               {MAGIC(0, "PAR1\x15"), "a Parquet file", NULL},
               {MAGIC(0, "ARROW1\0\0"), "an Arrow (Feather) file", NULL},
               {MAGIC(0, "FEA1\0"), "an Arrow (Feather) file", NULL},
               {MAGIC(0, "\xFF\xFF\xFF\xFF"), "an Arrow stream", NULL},
               {MAGIC(0, "SQLite format 3\0"), "an SQLite database", NULL}};

bool file_format_check(Text start, const char *name, const char *wanted, Error *error)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        Text magic = formats[i].magic;
        if (start.length < formats[i].offset + magic.length ||
            memcmp(start.data + formats[i].offset, magic.data, magic.length) != 0)
            continue;
        if (formats[i].unpacker)
            return fail(error, DECISOR_ERROR_ARGUMENT, "%s is %s; unpack it, or pipe it in from `%s`", name,
                        formats[i].format, formats[i].unpacker);
        return fail(error, DECISOR_ERROR_ARGUMENT, "%s is %s; save it as %s", name, formats[i].format, wanted);
    }
    return true;
}
