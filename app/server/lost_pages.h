/* Keeps the process alive when a mapped file is cut short. */
#ifndef DECISOR_SERVER_LOST_PAGES_H
#define DECISOR_SERVER_LOST_PAGES_H

#include "base/error.h"

void lost_pages_catch(void);

/* No answer may be given once this fails. */
bool lost_pages_check(Error *error);

#endif
