// The calls that never wait. One with a wrong argument does nothing, and the next operation fails.

#include "internal.h"

static bool is_control(const char *at) {
    uint8_t byte = at[0];
    // U+0080 to U+009F are controls too.
    return byte < ' ' || byte == 0x7F || (byte == 0xC2 && (uint8_t)at[1] < 0xA0);
}

static bool expect_event_type(const char *name) {
    bool is_name = name && *name && loom_is_text(name) && strncmp(name, "__loom", 6) != 0;
    for (const char *at = name; is_name && *at; at++) is_name = !is_control(at);
    return loom_expect(is_name, "an event's type is empty, is not UTF-8, holds a control character or "
                                "starts with `__loom`");
}

static bool expect_id(const char *id) {
    return loom_expect(loom_is_text(id), "the id of a decision or a patch is not UTF-8");
}

static bool expect_json(loom_json json) {
    return loom_expect(loom_is_json(json), "an event, a decision or a surface's patch is not JSON in UTF-8");
}

loom_json loom_decide(const char *id, loom_json choice, loom_json details) {
    if (!expect_id(id) || !expect_json(choice) || !expect_json(details)) return or_null(choice);
    app_string_t name = lend(id), chosen = lend(or_null(choice)), why = lend(details), recorded;
    loom_kernel_syscalls_decide(&name, &chosen, details ? &why : NULL, &recorded);
    return loom_take(&recorded);
}

void loom_emit(const char *event_type, loom_json payload) {
    if (!loom_expect(loom_is_text(event_type), "an event's type is not UTF-8")) return;
    if (!expect_json(payload)) return;
    app_string_t type = lend(event_type), json = lend(or_null(payload));
    loom_kernel_types_failure_t refusal;
    if (loom_kernel_syscalls_try_emit(&type, &json, &refusal)) return;
    // The message must outlive any `loom_release`, and only the first one is ever reported.
    static char message[2048];
    if (!loom_has_postponed()) {
        snprintf(message, sizeof message, "%.*s", (int)refusal.message.len, (char *)refusal.message.ptr);
        loom_expect(false, message);
    }
    loom_kernel_types_failure_free(&refusal);
}

bool loom_patched(const char *id) {
    if (!expect_id(id)) return false;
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
    if (!expect_event_type(event_type) || !expect_json(payload)) return;
    app_string_t type = lend(event_type), json = lend(or_null(payload));
    loom_kernel_tool_context_emit(&type, &json);
}

void loom_tool_progress(const char *delta) {
    app_string_t text = lend(delta);
    loom_kernel_tool_context_progress(&text);
}
