/* Takes connections, each on a thread of its own, and passes their requests to the routes. */
#ifndef DECISOR_SERVER_HTTP_H
#define DECISOR_SERVER_HTTP_H

#include <microhttpd.h>

#include "server/server.h"

struct MHD_Daemon *http_start(Server *server, int listener, Error *error);

#endif
