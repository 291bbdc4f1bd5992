#include "hub/etag.h"

#include <stdio.h>

#include "base/arena.h"
#include "base/sha256.h"

#ifdef DECISOR_WITH_OPENSSL

#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

enum { HAS_SHA1 = 1 };

static bool git_hash_of_file(const MappedFile *file, const char *name, Digest *digest, Error *error)
{
    char chunk[16384];
    SHA_CTX hasher;
    SHA1_Init(&hasher);
    (void)snprintf(chunk, sizeof chunk, "blob %zu", file->size);
    SHA1_Update(&hasher, chunk, strlen(chunk) + 1);
    for (size_t done = 0; done < file->size; done += sizeof chunk) {
        size_t length = size_min(file->size - done, sizeof chunk);
        if (!file_read_at(file, done, chunk, length, error))
            return fail_within(error, "%s", name);
        SHA1_Update(&hasher, chunk, length);
    }
    unsigned char bytes[SHA_DIGEST_LENGTH];
    SHA1_Final(bytes, &hasher);
    for (size_t i = 0; i < sizeof bytes; i++)
        (void)snprintf(digest->hex + 2 * i, 3, "%02x", bytes[i]);
    return true;
}

#else

enum { HAS_SHA1 = 0 };

static bool git_hash_of_file(const MappedFile *file, const char *name, Digest *digest, Error *error)
{
    (void)file;
    (void)digest;
    return fail(error, DECISOR_ERROR_SYSTEM, "%s: this build has no SHA-1", name);
}

#endif

bool etag_is_hash(const Etag *etag)
{
    return name_is_hex(etag->text, SHA256_DIGITS) || (HAS_SHA1 && name_is_hex(etag->text, SHA1_DIGITS));
}

bool etag_check(const Etag *etag, const char *path, const char *name, Progress progress, bool *matches, Error *error)
{
    *matches = !etag_is_hash(etag);
    if (*matches)
        return true;
    MappedFile file;
    if (!file_map(path, &file, error))
        return false;
    Digest digest = {""};
    bool ok = strlen(etag->text) == SHA256_DIGITS ? sha256_of_file(&file, name, progress, &digest, error)
                                                  : git_hash_of_file(&file, name, &digest, error);
    file_unmap(&file);
    *matches = ok && strcmp(digest.hex, etag->text) == 0;
    return ok;
}
