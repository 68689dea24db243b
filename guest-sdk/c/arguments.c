// Checks arguments before they reach the host.
//
// An invalid argument becomes the failure `loom.invalid`. It must not trap, because a trap would skip a
// saga's compensators.

#include "internal.h"

// The first unreported error from a call that cannot return a failure. The string is static, so
// `loom_release` does not free it.
static const char *deferred_error;

loom_result loom_invalid(const char *message) {
    return loom_permanent("loom.invalid", message, NULL);
}

bool loom_check_or_defer(bool is_valid, const char *message) {
    if (!is_valid && !deferred_error) deferred_error = message;
    return is_valid;
}

bool loom_has_deferred_error(void) {
    return deferred_error;
}

loom_result loom_apply_deferred_error(loom_result result) {
    const char *error = deferred_error;
    deferred_error = NULL;
    if (!error) return result;
    if (!result.failure) return loom_invalid(loom_format("%s", error));
    result.failure->message = loom_format("%s; also, %s", result.failure->message, error);
    return result;
}

static bool is_control(const char *at) {
    uint8_t byte = at[0];
    // U+0080 to U+009F are also control characters. UTF-8 encodes them as 0xC2 and a byte below 0xA0.
    return byte < ' ' || byte == 0x7F || (byte == 0xC2 && (uint8_t)at[1] < 0xA0);
}

bool loom_is_name(const char *name) {
    bool is_valid = name && *name && loom_is_utf8(name) && strncmp(name, "__loom", 6) != 0;
    for (const char *at = name; is_valid && *at; at++) is_valid = !is_control(at);
    return is_valid;
}

// A negative number wraps to a value above `INT64_MAX` when it is passed as a `uint64_t`.
static bool was_negative(uint64_t ms) {
    return ms > INT64_MAX;
}

// Read as seconds, this range covers the years 2001 to 2286. Read as milliseconds, it covers only the first
// months of 1970.
static bool looks_like_seconds(uint64_t time) {
    return time >= 1000000000 && time < 10000000000;
}

const char *loom_op_error(loom_op op) {
    if (!loom_is_utf8(op.name) || !loom_is_utf8(op.id) || !loom_is_utf8(op.correlation_key)) {
        return "a name, an id or a correlation key is not UTF-8";
    }
    for (const char *const *grant = op.grants; grant && *grant; grant++) {
        if (!loom_is_utf8(*grant)) return "a grant is not UTF-8";
    }
    if (op.kind == LOOM_UNTIL && !op.condition) return "the condition of `loom_until` is NULL";
    if (!loom_is_json(op.input)) return "the input is not JSON in UTF-8";
    if (!loom_is_json(op.view)) return "the gate's view is not JSON in UTF-8";
    if (!loom_is_json(op.answer_schema)) return "the gate's schema is not JSON in UTF-8";

    bool has_timeout = op.timeout_ms != LOOM_NO_TIMEOUT;
    if (was_negative(op.ms) || (has_timeout && was_negative(op.timeout_ms)) ||
        was_negative(op.retry.backoff_ms) || was_negative(op.retry.max_backoff_ms)) {
        return "a time or a duration is negative";
    }
    if (op.kind == LOOM_SLEEP_UNTIL && looks_like_seconds(op.ms)) {
        return "`loom_sleep_until` was given a time in 1970; if these are seconds, multiply them by 1000";
    }

    if (has_timeout && op.kind == LOOM_CHILD) return "a child has no `timeout_ms`; use `loom_timeout`";
    if (op.retry.max_attempts && op.kind != LOOM_STEP) return "only a step has `retry`";
    if (op.grants && op.kind != LOOM_CHILD) return "only a child has `grants`";
    if (op.answer_schema && op.kind != LOOM_GATE) return "only a gate has `answer_schema`";
    return NULL;
}

loom_result loom_check_op(loom_op op) {
    LOOM_TRY(loom_take_missed_cancellation());
    const char *error = loom_op_error(op);
    return loom_apply_deferred_error(error ? loom_invalid(error) : (loom_result){0});
}
