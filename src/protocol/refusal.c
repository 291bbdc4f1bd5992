#include "protocol/refusal.h"

/* Enough for any real request, and a bound on the reply to one that is made of faults. */
enum { MOST_FAULTS_LISTED = 1000 };

static void whereabouts_write(Buffer *output, const Refusal *refusal)
{
    json_add_string(output, "code", refusal->code);
    if (refusal->reason)
        json_add_string(output, "reason", refusal->reason);
    if (refusal->question.data)
        json_add_text(output, "question", refusal->question);
    if (refusal->state.data)
        json_add_text(output, "state", refusal->state);
    if (refusal->limit)
        json_add_count(output, "limit", refusal->limit);
}

static void openai_refusal_write(Buffer *output, const Refusal *refusal)
{
    buffer_append_string(output, "{\"error\":{");
    json_add_string(output, "message", refusal->message);
    json_add_string(output, "type", refusal->status >= 500 ? "server_error" : "invalid_request_error");
    json_add_string(output, "param", refusal->question.data ? "questions" : refusal->field);
    const char *code = refusal->reason ? refusal->reason : refusal->code;
    json_add_string(output, "code", refusal->question_error ? refusal->question_error : code);
    buffer_append_string(output, "}}");
}

void refusal_write(Buffer *output, Dialect dialect, const Refusal *refusal)
{
    if (dialect == DIALECT_OPENAI) {
        openai_refusal_write(output, refusal);
        return;
    }
    if (refusal->status == 422) {
        buffer_append_string(output, "{\"detail\":[");
        buffer_append_text(output, refusal->details);
        buffer_append_string(output, "]");
    } else {
        buffer_append_string(output, "{\"detail\":{");
        json_add_string(output, "error_type", refusal->error_type ? refusal->error_type : refusal->code);
        json_add_string(output, "message", refusal->message);
        buffer_append_string(output, "}");
    }
    buffer_append_string(output, ",\"error\":{");
    whereabouts_write(output, refusal);
    if (refusal->question_error)
        json_add_string(output, "question_error", refusal->question_error);
    json_add_string(output, "message", refusal->message);
    buffer_append_string(output, "}");
    whereabouts_write(output, refusal);
    buffer_append_string(output, "}");
}

static bool is_type_safe(Dialect dialect)
{
    return dialect == DIALECT_SYSTEM_ONE || dialect == DIALECT_BATCH;
}

/* Clients retry 429 and every 5xx, so a request that can never succeed must get neither. */
Refusal refusal_of_error(Dialect dialect, const Error *error)
{
    Refusal refusal = {.status = 500, .code = "internal_error", .message = error->message};
    if (error->status == DECISOR_ERROR_OVERLOADED) {
        refusal.status = is_type_safe(dialect) ? 529 : 429;
        refusal.code = "overloaded";
    } else if (error->status == DECISOR_ERROR_UNAVAILABLE) {
        refusal.status = is_type_safe(dialect) ? 400 : 404;
        refusal.code = "model_not_found";
        refusal.error_type = "api_usage_error";
        refusal.field = "model";
    } else if (error->status == DECISOR_ERROR_MEMORY) {
        refusal.status = 413;
        refusal.code = "request_too_large";
        refusal.message = "the request has too many tokens for this server's memory; split or shorten it";
    } else if (error->status == DECISOR_ERROR_CANCELLED) {
        refusal.status = 499;
        refusal.code = "cancelled";
    }
    return refusal;
}

/* Collects an exchange's faults. The first one decides the status. */
typedef struct {
    const Exchange *exchange;
    Refusal refusal;
    Buffer message, details;
    size_t count;
} FaultCollector;

static void location_add(Buffer *details, Text part)
{
    if (!part.data)
        return;
    json_add_comma(details);
    json_write_string(details, part);
}

static void detail_add(FaultCollector *collector, const Fault *fault, Text entry, const Question *question)
{
    Buffer *details = &collector->details;
    json_add_comma(details);
    buffer_append_string(details, "{\"loc\":[\"body\"");
    location_add(details, entry.data ? text_of(collector->exchange->batch_field) : (Text){0});
    location_add(details, entry);
    location_add(details, question ? text_of("questions") : (Text){0});
    location_add(details, question ? question->id : (Text){0});
    location_add(details, fault->field ? text_of(fault->field) : (Text){0});
    buffer_append_string(details, "]");
    json_add_string(details, "type", fault->kind ? fault->kind : fault->code);
    json_add_string(details, "msg", fault->message);
    buffer_append_string(details, "}");
}

static Refusal refusal_of_fault(Dialect dialect, const Fault *fault, const Question *question)
{
    bool is_too_long = fault->reason && strstr(fault->reason, "_tokens");
    Refusal refusal = {.status = fault->kind && is_type_safe(dialect) ? 422 : 400,
                       .code = question && is_type_safe(dialect) ? "question_failed" : "invalid_request",
                       .error_type = is_too_long ? "max_tokens_exceeded" : "api_usage_error",
                       .reason = fault->reason,
                       .question_error = question ? fault->code : NULL,
                       .field = fault->field,
                       .question = question ? question->id : (Text){0},
                       .limit = fault->limit};
    if (fault_status(fault) != DECISOR_ERROR_REQUEST) {
        refusal.status = fault_status(fault) == DECISOR_ERROR_DEADLINE ? 504 : 500;
        refusal.error_type = fault->code;
    }
    return refusal;
}

static void fault_collect(FaultCollector *collector, const Fault *fault, Text entry, const Question *question)
{
    if (!fault->message || ++collector->count > MOST_FAULTS_LISTED)
        return;
    if (collector->count == 1) {
        collector->refusal = refusal_of_fault(collector->exchange->dialect, fault, question);
        collector->refusal.state = entry;
    }
    buffer_append_string(&collector->message, collector->count > 1 ? "; " : "");
    if (entry.data)
        buffer_printf(&collector->message, "%s \"%.200s\": ", collector->exchange->batch_field, entry.data);
    buffer_append_string(&collector->message, fault->message);
    detail_add(collector, fault, entry, question);
}

static Text entry_name(const Exchange *exchange, size_t index)
{
    return exchange->batch_field ? json_get(exchange->body, exchange->batch_field)->members[index].key : (Text){0};
}

/* A fault of the body or of a request stopped the reading, so it stands alone. */
static void faults_collect(FaultCollector *collector)
{
    const Exchange *exchange = collector->exchange;
    fault_collect(collector, &exchange->outer.fault, (Text){0}, NULL);
    for (size_t i = 0; collector->count == 0 && i < exchange->request_count; i++)
        fault_collect(collector, &exchange->requests[i].fault, entry_name(exchange, i), NULL);
    if (collector->count > 0)
        return;
    for (size_t i = 0; i < exchange->request_count; i++) {
        const Request *request = &exchange->requests[i];
        for (size_t j = 0; j < request->question_count; j++)
            fault_collect(collector, &request->questions[j].fault, entry_name(exchange, i), &request->questions[j]);
    }
    if (collector->count > MOST_FAULTS_LISTED)
        buffer_printf(&collector->message, "; and %zu more", collector->count - MOST_FAULTS_LISTED);
}

unsigned exchange_write_refusal(Buffer *output, const Exchange *exchange, const Error *error)
{
    FaultCollector collector = {.exchange = exchange, .refusal = refusal_of_error(exchange->dialect, error)};
    decisor_status status = error->status;
    if (status == DECISOR_ERROR_REQUEST || status == DECISOR_ERROR_DEADLINE || status == DECISOR_ERROR_MODEL)
        faults_collect(&collector);
    if (collector.count > 0) {
        collector.refusal.message = buffer_text(&collector.message).data;
        collector.refusal.details = buffer_text(&collector.details);
    }
    refusal_write(output, exchange->dialect, &collector.refusal);
    output->failed |= collector.message.failed || collector.details.failed;
    buffer_free(&collector.message);
    buffer_free(&collector.details);
    return collector.refusal.status;
}
