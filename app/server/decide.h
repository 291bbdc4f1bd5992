/* The routes that answer questions. */
#ifndef DECISOR_SERVER_DECIDE_H
#define DECISOR_SERVER_DECIDE_H

#include "server/call.h"

void decide_handle(Call *call);

#endif
