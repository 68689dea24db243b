// Wrong arguments. Each becomes the failure `loom.invalid`, as a trap would skip a saga's compensators.

#include "internal.h"

// Why a call that returns no result was not made. It is a literal, so `loom_release` leaves it alone.
static const char *postponed;

loom_result loom_invalid(const char *message) {
    return loom_permanent("loom.invalid", message, NULL);
}

bool loom_expect(bool holds, const char *message) {
    if (!holds && !postponed) postponed = message;
    return holds;
}

bool loom_has_postponed(void) {
    return postponed;
}

loom_result loom_add_postponed(loom_result result) {
    const char *mistake = postponed;
    postponed = NULL;
    if (!mistake) return result;
    if (!result.failure) return loom_invalid(loom_format("%s", mistake));
    result.failure->message = loom_format("%s; also, %s", result.failure->message, mistake);
    return result;
}

// A negative number becomes one of these when it is passed as a `uint64_t`.
static bool was_negative(uint64_t ms) {
    return ms > INT64_MAX;
}

// In seconds these are the years 2001 to 2286. In milliseconds they are the first months of 1970.
static bool looks_like_seconds(uint64_t time) {
    return time >= 1000000000 && time < 10000000000;
}

const char *loom_mistake_in(loom_op op) {
    if (!loom_is_text(op.name) || !loom_is_text(op.id) || !loom_is_text(op.correlation_key)) {
        return "a name, an id or a correlation key is not UTF-8";
    }
    for (const char *const *grant = op.grants; grant && *grant; grant++) {
        if (!loom_is_text(*grant)) return "a grant is not UTF-8";
    }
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

loom_result loom_check(loom_op op) {
    const char *mistake = loom_mistake_in(op);
    return loom_add_postponed(mistake ? loom_invalid(mistake) : (loom_result){0});
}
