/* Health and metrics. */
#ifndef DECISOR_SERVER_STATUS_H
#define DECISOR_SERVER_STATUS_H

#include "server/call.h"

void health_handle(Call *call);
void liveness_handle(Call *call);
void metrics_handle(Call *call);

#endif
