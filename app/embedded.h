/* Files that the build compiles into the program; see cmake/embed.cmake. Each is followed by a NUL. */
#ifndef DECISOR_EMBEDDED_H
#define DECISOR_EMBEDDED_H

#include "base/buffer.h"

extern const Text embedded_example;                                /* examples/damaged-order.json */
extern const Text embedded_openapi;                                /* app/server/openapi.json */
extern const Text embedded_index, embedded_style, embedded_script; /* app/web/ */
extern const Text embedded_answers, embedded_backend, embedded_editor, embedded_examples, embedded_media, embedded_page,
    embedded_request;                    /* app/web/playground/ */
extern const Text embedded_report_style; /* app/commands/eval/report.css */
extern const Text embedded_tool;         /* app/commands/mcp_tool.json */

#endif
