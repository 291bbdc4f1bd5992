#include "hub/settings.h"

#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

enum { DEFAULT_STALL_SECONDS = 30, MAX_STALL_SECONDS = 3600 };

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static const char *variable_or(const char *name, const char *older_name)
{
    const char *value = variable(name);
    return value ? value : variable(older_name);
}

static bool variable_is_true(const char *name)
{
    const char *value = variable(name);
    return value && (strcmp(value, "1") == 0 || strcasecmp(value, "true") == 0 || strcasecmp(value, "yes") == 0 ||
                     strcasecmp(value, "on") == 0);
}

/* A value from a service's unit file or a Dockerfile has met no shell, so it may still begin with a tilde. */
static bool path_expand(Path *path, const char *value, Error *error)
{
    const char *home = variable("HOME");
    if (home && value[0] == '~' && (value[1] == '/' || value[1] == '\0'))
        return path_format(path, error, "%s%s", home, value + 1);
    return path_format(path, error, "%s", value);
}

/* `chosen` if it is set, else `name` in Hugging Face's home folder. */
static bool path_in_home(Path *path, const char *chosen, const char *name, Error *error)
{
    if (chosen)
        return path_expand(path, chosen, error);
    Path base;
    const char *home = variable("HF_HOME");
    if (home)
        return path_expand(&base, home, error) && path_format(path, error, "%s/%s", base.text, name);
    return path_of_user_cache(&base, error) && path_format(path, error, "%s/huggingface/%s", base.text, name);
}

static void path_drop_last_slashes(Path *path)
{
    for (size_t length = strlen(path->text); length > 1 && path->text[length - 1] == '/'; length--)
        path->text[length - 1] = '\0';
}

bool settings_cache(Path *folder, Error *error)
{
    if (!path_in_home(folder, variable_or("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), "hub", error))
        return false;
    path_drop_last_slashes(folder);
    return true;
}

bool settings_endpoint(Path *url, Error *error)
{
    const char *endpoint = variable("HF_ENDPOINT");
    if (!path_format(url, error, "%s", endpoint ? endpoint : "https://huggingface.co"))
        return false;
    path_drop_last_slashes(url);
    return true;
}

static bool token_append(Buffer *token, Text text, const char *source, Error *error)
{
    while (text.length > 0 && (unsigned char)text.data[0] <= ' ')
        text = (Text){text.data + 1, text.length - 1};
    while (text.length > 0 && (unsigned char)text.data[text.length - 1] <= ' ')
        text.length--;
    for (size_t i = 0; i < text.length; i++)
        if ((unsigned char)text.data[i] <= ' ' || (unsigned char)text.data[i] > '~')
            return fail(error, DECISOR_ERROR_ARGUMENT, "%s: a token is one word of printable ASCII characters", source);
    buffer_append_text(token, text);
    return buffer_check(token, error);
}

bool settings_token(Buffer *token, Error *error)
{
    if (variable_is_true("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
        return true;
    const char *value = variable_or("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    if (value)
        return token_append(token, text_of(value), "HF_TOKEN", error);
    /* Public models need no token, so a missing home folder or another user's file is no reason to fail. */
    Path path;
    Error ignored;
    if (!path_in_home(&path, variable("HF_TOKEN_PATH"), "token", &ignored) || !file_exists(path.text) ||
        access(path.text, R_OK) != 0)
        return true;
    Buffer content = {0};
    bool ok = file_read(path.text, &content, error) && token_append(token, buffer_text(&content), path.text, error);
    buffer_free(&content);
    return ok;
}

const char *settings_offline_variable(void)
{
    static const char *const names[] = {"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (variable_is_true(names[i]))
            return names[i];
    return NULL;
}

long settings_stall_seconds(bool download)
{
    const char *value = variable(download ? "HF_HUB_DOWNLOAD_TIMEOUT" : "HF_HUB_ETAG_TIMEOUT");
    long seconds = value ? strtol(value, NULL, 10) : 0;
    if (seconds <= 0)
        return DEFAULT_STALL_SECONDS;
    return seconds < MAX_STALL_SECONDS ? seconds : MAX_STALL_SECONDS;
}

const char *settings_certificates(void)
{
    const char *file = variable("SSL_CERT_FILE");
    return file ? file : variable_or("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE");
}
