/* The environment variables of Hugging Face's own client, read as it reads them. An empty one counts as unset. */
#ifndef DECISOR_HUB_SETTINGS_H
#define DECISOR_HUB_SETTINGS_H

#include "base/file.h"

/* HF_HUB_CACHE, else $HF_HOME/hub, else huggingface/hub in the user's cache. */
bool settings_cache(Path *folder, Error *error);

/* HF_ENDPOINT, else https://huggingface.co; with no slash at the end. */
bool settings_endpoint(Path *url, Error *error);

/* HF_TOKEN, else the token that `hf auth login` stored. `token` stays empty when there is none. */
bool settings_token(Buffer *token, Error *error);

/* The name of the variable that forbids downloads, or NULL. */
const char *settings_offline_variable(void);

/* How long a server may stay silent: HF_HUB_DOWNLOAD_TIMEOUT for a file, HF_HUB_ETAG_TIMEOUT for its description. */
long settings_stall_seconds(bool download);

/* The file of trusted certificates that SSL_CERT_FILE or one of its like names, or NULL for the system's. */
const char *settings_certificates(void);

#endif
