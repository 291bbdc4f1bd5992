/* The Model Context Protocol over standard input and output: JSON-RPC, one message a line, answered in order.
 *
 * Clients of 2026-07-28 open with server/discover and state their version in every request; older ones open with
 * initialize. Results carry the members of both, since each ignores the other's. */
#include "cli/open_model.h"
#include "cli/terminal.h"
#include "commands/commands.h"
#include "embedded.h"

enum {
    MAX_LINE_BYTES = 96 << 20,
    PARSE_ERROR = -32700,
    INVALID_REQUEST = -32600,
    METHOD_NOT_FOUND = -32601,
    INVALID_PARAMS = -32602,
    UNSUPPORTED_VERSION = -32022
};

#define CURRENT_VERSION "2026-07-28"
#define SERVER_INFO "{\"name\":\"decisor\",\"version\":\"" DECISOR_VERSION "\"}"
#define CAPABILITIES ",\"capabilities\":{\"tools\":{}}"
#define CACHING ",\"cacheScope\":\"private\",\"ttlMs\":3600000"

static const char *const handshake_versions[] = {"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"};

typedef struct {
    const Arguments *arguments;
    OpenModel opened; /* from the first call on, so that a download cannot outlast the client's wait for the opening */
    Arena arena;      /* for one message */
    Buffer reply;
} McpSession;

static void error_write(McpSession *session, int code, const char *message)
{
    buffer_printf(&session->reply, ",\"error\":{\"code\":%d", code);
    json_add_string(&session->reply, "message", message);
}

static void result_open(McpSession *session, const char *members)
{
    buffer_printf(&session->reply,
                  ",\"result\":{\"resultType\":\"complete\",\"_meta\":{\"io.modelcontextprotocol/serverInfo\":%s}%s",
                  SERVER_INFO, members);
}

static const char *handshake_version(const Json *wanted)
{
    for (size_t i = 0; i < COUNT_OF(handshake_versions); i++)
        if (json_is_string(wanted, handshake_versions[i]))
            return handshake_versions[i];
    return NULL;
}

static void initialize_answer(McpSession *session, const Json *params)
{
    const char *version = handshake_version(json_get(params, "protocolVersion"));
    result_open(session, CAPABILITIES ",\"serverInfo\":" SERVER_INFO);
    json_add_string(&session->reply, "protocolVersion", version ? version : handshake_versions[0]);
}

static void tools_list(McpSession *session)
{
    Error ignored;
    const Json *tool = json_parse(&session->arena, embedded_tool, DECISOR_ERROR_SYSTEM, &ignored);
    result_open(session, CACHING ",\"tools\":[");
    json_write(&session->reply, tool, JSON_COMPACT);
    buffer_append_string(&session->reply, "]");
    session->reply.failed |= tool == NULL;
}

static bool decide(McpSession *session, const Json *body, char **response, Error *error)
{
    if (!session->opened.model && !open_model(&session->opened, session->arguments, 0, error)) {
        open_model_close(&session->opened);
        return false;
    }
    Buffer text = {0};
    json_write(&text, body, JSON_COMPACT);
    decisor_request request = request_of(buffer_text(&text));
    bool ok = buffer_check(&text, error) && decisor_ask(session->opened.model, &request, response, error) == DECISOR_OK;
    buffer_free(&text);
    return ok;
}

/* A refusal is a result, not a protocol error, so that the agent reads it and can ask better. */
static void tool_call(McpSession *session, const Json *params)
{
    if (!json_is_string(json_get(params, "name"), "decide")) {
        error_write(session, INVALID_PARAMS, "unknown tool; the only one is decide");
        return;
    }
    Error error;
    char *response = NULL;
    bool ok = decide(session, json_get(params, "arguments"), &response, &error);
    result_open(session, ",\"content\":[{\"type\":\"text\"");
    json_add_string(&session->reply, "text", ok ? response : error.message);
    buffer_append_string(&session->reply, "}]");
    if (ok)
        buffer_printf(&session->reply, ",\"structuredContent\":%s", response);
    json_add_bool(&session->reply, "isError", !ok);
    decisor_free(response);
}

/* Each branch leaves a "result" or an "error" object open. */
static void method_answer(McpSession *session, const Json *method, const Json *params)
{
    const Json *version = json_get(json_get(params, "_meta"), "io.modelcontextprotocol/protocolVersion");
    if (json_is(version, JSON_STRING) && !json_is_string(version, CURRENT_VERSION) && !handshake_version(version)) {
        error_write(session, UNSUPPORTED_VERSION, "unsupported protocol version");
        buffer_append_string(&session->reply, ",\"data\":{\"supported\":[\"" CURRENT_VERSION "\"]");
        json_add_text(&session->reply, "requested", json_text(version));
        buffer_append_string(&session->reply, "}");
    } else if (json_is_string(method, "server/discover")) {
        result_open(session, CAPABILITIES CACHING ",\"supportedVersions\":[\"" CURRENT_VERSION "\"]");
    } else if (json_is_string(method, "initialize")) {
        initialize_answer(session, params);
    } else if (json_is_string(method, "ping")) {
        buffer_append_string(&session->reply, version ? ",\"result\":{\"resultType\":\"complete\"" : ",\"result\":{");
    } else if (json_is_string(method, "tools/list")) {
        tools_list(session);
    } else if (json_is_string(method, "tools/call")) {
        tool_call(session, params);
    } else {
        error_write(session, METHOD_NOT_FOUND, "method not found");
    }
}

static bool wants_reply(const Json *message)
{
    const Json *method = json_get(message, "method");
    bool is_notification = json_is(method, JSON_STRING) && !json_get(message, "id");
    return !is_notification && (method || (!json_get(message, "result") && !json_get(message, "error")));
}

/* `fault` says why there is no `message`. */
static void message_answer(McpSession *session, const Json *message, const char *fault)
{
    const Json *id = json_get(message, "id");
    const Json *method = json_get(message, "method");
    bool has_id = json_is(id, JSON_STRING) || json_is(id, JSON_INTEGER) || json_is(id, JSON_FLOAT);
    buffer_append_string(&session->reply, "{\"jsonrpc\":\"2.0\",\"id\":");
    json_write(&session->reply, has_id ? id : NULL, JSON_COMPACT);
    if (!message)
        error_write(session, PARSE_ERROR, fault);
    else if (!has_id || !json_is(method, JSON_STRING))
        error_write(session, INVALID_REQUEST, "a request is one object with an id and a method");
    else
        method_answer(session, method, json_get(message, "params"));
    buffer_append_string(&session->reply, "}}");
}

/* Revision 2025-03-26 has batches. One that holds only notifications gets no reply. */
static void batch_answer(McpSession *session, const Json *batch)
{
    size_t replies = 0;
    for (const Json *message = batch->items; message < batch->items + batch->count; message++) {
        if (wants_reply(message)) {
            buffer_append_string(&session->reply, replies++ ? "," : "[");
            message_answer(session, message, NULL);
        }
    }
    if (replies > 0)
        buffer_append_string(&session->reply, "]");
}

static bool line_answer(McpSession *session, const Buffer *line, Error *error)
{
    Error fault = {DECISOR_ERROR_REQUEST, "the message is over 96 MiB, or too large for memory"};
    Text text = text_without_byte_order_mark(buffer_text(line));
    const Json *message = line->failed ? NULL : json_parse(&session->arena, text, DECISOR_ERROR_REQUEST, &fault);
    if (message && message->kind == JSON_ARRAY && message->count > 0)
        batch_answer(session, message);
    else if (wants_reply(message))
        message_answer(session, message, fault.message);
    return (session->reply.length == 0 && !session->reply.failed) || output_line(&session->reply, error);
}

/* Reads the next line that is not blank; one that is too long is marked as failed. False at the end of the input. */
static bool line_read(Buffer *line)
{
    int next = 0;
    while ((next = getchar()) != EOF && (next != '\n' || (line->length == 0 && !line->failed))) {
        line->failed |= line->length == MAX_LINE_BYTES;
        if (line->length > 0 || !strchr(" \t\r\n", next))
            buffer_append(line, &(char){(char)next}, 1);
    }
    return line->length > 0 || line->failed;
}

static bool mcp_run(const Arguments *arguments, Error *error)
{
    McpSession session = {.arguments = arguments};
    Buffer line = {0};
    /* A wrong name or option shows at once, though the weights wait. */
    bool ok = open_model(&session.opened, arguments, DECISOR_NO_WEIGHTS, error);
    open_model_close(&session.opened);
    while (ok && line_read(&line)) {
        ok = line_answer(&session, &line, error);
        buffer_free(&line);
        arena_free(&session.arena);
    }
    open_model_close(&session.opened);
    return ok;
}

const Command mcp_command = {
    .name = "mcp",
    .summary = "Offer the tool `decide` to an agent, over standard input and output",
    .usage = "[MODEL]",
    .examples = "  {\"mcpServers\": {\"decisor\": {\"command\": \"decisor\", \"args\": [\"mcp\", \"kai\"]}}}\n",
    .options = MODEL_OPTIONS,
    .takes_model_name = true,
    .run = mcp_run};
