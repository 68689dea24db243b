// The calls that never wait and never fail.

#include "internal.h"

loom_json loom_decide(const char *id, loom_json choice, loom_json details) {
    app_string_t name = lend(id), chosen = lend(or_null(choice)), why = lend(details), recorded;
    loom_kernel_syscalls_decide(&name, &chosen, details ? &why : NULL, &recorded);
    return loom_take(&recorded);
}

void loom_emit(const char *event_type, loom_json payload) {
    app_string_t type = lend(event_type), json = lend(or_null(payload));
    loom_kernel_syscalls_emit(&type, &json);
}

bool loom_patched(const char *id) {
    app_string_t name = lend(id);
    return loom_kernel_syscalls_patched(&name);
}

const char *loom_execution_id(void) {
    app_string_t id;
    loom_kernel_syscalls_execution_id(&id);
    return loom_take(&id);
}

loom_attempt loom_tool_attempt(void) {
    loom_kernel_tool_context_attempt_t attempt;
    loom_kernel_tool_context_current(&attempt);
    return (loom_attempt){
        .execution_id = loom_take(&attempt.execution_id),
        .step_id = loom_take(&attempt.step_id),
        .number = attempt.number,
        .idempotency_key = loom_take(&attempt.idempotency_key),
    };
}

void loom_tool_emit(const char *event_type, loom_json payload) {
    app_string_t type = lend(event_type), json = lend(or_null(payload));
    loom_kernel_tool_context_emit(&type, &json);
}

void loom_tool_progress(const char *delta) {
    app_string_t text = lend(delta);
    loom_kernel_tool_context_progress(&text);
}
