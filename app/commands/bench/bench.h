/* The requests that `decisor bench` times, one a line. */
#ifndef DECISOR_COMMANDS_BENCH_BENCH_H
#define DECISOR_COMMANDS_BENCH_BENCH_H

#include "base/buffer.h"

/* One question about `words` words. Requests with different tags part at the state's first token. */
void bench_row_write(Buffer *lines, const char *tag, size_t words);

/* Takes the next line off `rest`; a blank one comes out empty. False when there is none. */
bool bench_line_take(Text *rest, Text *line);

#endif
