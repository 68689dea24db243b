// Builds and inspects results and failures.

#include "internal.h"

loom_result loom_ok(loom_json output) {
    return (loom_result){.value = loom_format("%s", json_or_null(output))};
}

loom_result loom_continue_as_new(loom_json input) {
    return (loom_result){.value = loom_ok(input).value, .continued = true};
}

static loom_result make_failure(loom_failure_kind kind, const char *code, const char *message,
                                loom_json data) {
    loom_failure *failure = loom_allocate(1, sizeof *failure);
    failure->kind = kind;
    failure->code = loom_format("%s", code);
    failure->message = loom_format("%s", message);
    failure->data = data ? loom_format("%s", data) : NULL;
    return (loom_result){.failure = failure};
}

loom_result loom_permanent(const char *code, const char *message, loom_json data) {
    return make_failure(LOOM_PERMANENT, code, message, data);
}

loom_result loom_transient(const char *code, const char *message, loom_json data) {
    return make_failure(LOOM_TRANSIENT, code, message, data);
}

loom_result loom_unknown(const char *code, const char *message, loom_json data) {
    return make_failure(LOOM_UNKNOWN, code, message, data);
}

loom_result loom_take_outcome(loom_kernel_types_outcome_t *outcome) {
    if (!outcome->is_err) return (loom_result){.value = loom_take_string(&outcome->val.ok)};
    loom_kernel_types_failure_t *from = &outcome->val.err;
    loom_json data = from->data.is_some ? loom_take_string(&from->data.val) : NULL;
    loom_result result =
        make_failure(from->kind, loom_take_string(&from->code), loom_take_string(&from->message), data);
    if (from->retry_after_ms.is_some) result.failure->retry_after_ms = from->retry_after_ms.val;
    return result;
}

bool loom_copy_to_host(loom_result result, app_string_t *value, loom_kernel_types_failure_t *failure) {
    const loom_failure *from = result.failure;
    if (!from) {
        app_string_dup(value, json_or_null(result.value));
        return true;
    }
    app_string_dup(&failure->code, from->code);
    app_string_dup(&failure->message, from->message);
    failure->data.is_some = from->data != NULL;
    if (from->data) app_string_dup(&failure->data.val, from->data);
    failure->kind = from->kind;
    failure->retry_after_ms = (app_option_u64_t){from->retry_after_ms > 0, from->retry_after_ms};
    return false;
}

static loom_failure_kind parse_kind(const char *name) {
    if (strcmp(name, "transient") == 0) return LOOM_TRANSIENT;
    if (strcmp(name, "unknown") == 0) return LOOM_UNKNOWN;
    return LOOM_PERMANENT;
}

const loom_failure *loom_root(const loom_failure *failure) {
    while (failure && strcmp(failure->code, "loom.failed") == 0) {
        const char *code = loom_unquote(loom_field(failure->data, "code")).bytes;
        const char *message = loom_unquote(loom_field(failure->data, "message")).bytes;
        const char *kind = loom_unquote(loom_field(failure->data, "kind")).bytes;
        if (!code || !message || !kind) break;
        failure = make_failure(parse_kind(kind), code, message, loom_field(failure->data, "data")).failure;
    }
    return failure;
}

bool loom_is_timeout(loom_result result) {
    return result.failure && strcmp(result.failure->code, "loom.timeout") == 0;
}

bool loom_is_cancelled(loom_result result) {
    const loom_failure *failure = result.failure;
    return failure && (failure->hides_cancellation || strcmp(failure->code, "loom.cancelled") == 0);
}

void loom_keep_cancellation(loom_failure *failure, loom_result discarded) {
    failure->hides_cancellation |= loom_is_cancelled(discarded);
}
