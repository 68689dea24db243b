// The calls that return without waiting.
//
// They cannot return a failure. A call with an invalid argument does nothing, and the next operation fails.

#include "internal.h"

static bool check_event_type(const char *name) {
    return loom_check_or_defer(
        loom_is_name(name),
        "the event type is empty, is not UTF-8, contains a control character or starts with `__loom`");
}

static bool check_id(const char *id) {
    return loom_check_or_defer(loom_is_utf8(id), "the id of a decision or a patch is not UTF-8");
}

static bool check_json(loom_json json) {
    return loom_check_or_defer(loom_is_json(json),
                               "an event, a decision or a surface's patch is not JSON in UTF-8");
}

loom_json loom_decide(const char *id, loom_json choice, loom_json details) {
    if (!check_id(id) || !check_json(choice) || !check_json(details)) return json_or_null(choice);
    app_string_t name = borrow_string(id);
    app_string_t choice_json = borrow_string(json_or_null(choice));
    app_string_t details_json = borrow_string(details);
    app_string_t recorded;
    loom_kernel_syscalls_decide(&name, &choice_json, details ? &details_json : NULL, &recorded);
    return loom_take_string(&recorded);
}

void loom_emit(const char *event_type, loom_json payload) {
    if (!loom_check_or_defer(loom_is_utf8(event_type), "the event type is not UTF-8")) return;
    if (!check_json(payload)) return;
    app_string_t type = borrow_string(event_type);
    app_string_t json = borrow_string(json_or_null(payload));
    loom_kernel_types_failure_t failure;
    if (loom_kernel_syscalls_try_emit(&type, &json, &failure)) return;
    // The message must outlive any `loom_release`. One buffer is enough, because only the first deferred
    // error is reported.
    static char message[2048];
    if (!loom_has_deferred_error()) {
        snprintf(message, sizeof message, "%.*s", (int)failure.message.len, (char *)failure.message.ptr);
        loom_check_or_defer(false, message);
    }
    loom_kernel_types_failure_free(&failure);
}

void loom_set_attributes(loom_json attributes) {
    loom_emit("loom.attributes", attributes);
}

bool loom_patched(const char *id) {
    if (!check_id(id)) return false;
    app_string_t name = borrow_string(id);
    return loom_kernel_syscalls_patched(&name);
}

const char *loom_execution_id(void) {
    app_string_t id;
    loom_kernel_syscalls_execution_id(&id);
    return loom_take_string(&id);
}

loom_attempt loom_tool_attempt(void) {
    loom_kernel_tool_context_attempt_t attempt;
    loom_kernel_tool_context_current(&attempt);
    return (loom_attempt){
        .execution_id = loom_take_string(&attempt.execution_id),
        .step_id = loom_take_string(&attempt.step_id),
        .number = attempt.number,
        .idempotency_key = loom_take_string(&attempt.idempotency_key),
    };
}

void loom_tool_emit(const char *event_type, loom_json payload) {
    if (!check_event_type(event_type) || !check_json(payload)) return;
    app_string_t type = borrow_string(event_type);
    app_string_t json = borrow_string(json_or_null(payload));
    loom_kernel_tool_context_emit(&type, &json);
}

void loom_tool_progress(const char *delta) {
    app_string_t text = borrow_string(delta);
    loom_kernel_tool_context_progress(&text);
}

bool loom_tool_is_cancelled(void) {
    return loom_kernel_tool_context_is_cancelled();
}
