// Sagas, which undo completed steps when later work fails.

#include "internal.h"

struct loom_compensator {
    struct loom_compensator *older;
    loom_op step;
    // Copies of the step's id, tool name and input. `step` points into this array.
    char strings[];
};

void loom_on_failure(loom_saga *saga, loom_op step) {
    const char *error =
        step.kind == LOOM_STEP && step.name ? loom_op_error(step) : "a compensator must be a `loom_step`";
    if (!loom_check_or_defer(!error, error)) return;
    const char *id = step.id ? step.id : step.name;
    const char *input = json_or_null(step.input);
    size_t strings_size = (strlen(id) + 1) + (strlen(step.name) + 1) + (strlen(input) + 1);
    struct loom_compensator *compensator = malloc(sizeof *compensator + strings_size);
    loom_require(compensator, "out of memory");
    *compensator = (struct loom_compensator){saga->newest, step};
    char *end = compensator->strings;
    compensator->step.id = end;
    end = stpcpy(end, id) + 1;
    compensator->step.name = end;
    end = stpcpy(end, step.name) + 1;
    compensator->step.input = strcpy(end, input);
    saga->newest = compensator;
}

loom_result loom_saga_step(loom_saga *saga, loom_op step, const char *undo) {
    // Check `undo` before the step runs. Failing afterwards would leave an effect that nothing undoes.
    if (!undo || !*undo || !loom_is_utf8(undo)) return loom_invalid("`undo` must be the name of a tool");
    loom_result result = loom_await(step);
    if (!result.failure) loom_on_failure(saga, loom_step(undo, result.value));
    return result;
}

static void compensate(loom_op step, loom_failure *failure) {
    loom_result result = loom_await(step);
    // The cancellation may fail this step before its tool has run, so call the step again. The host delivers
    // a cancellation only once.
    if (loom_is_cancelled(result)) {
        loom_keep_cancellation(failure, result);
        result = loom_await(step);
    }
    if (!result.failure) return;
    failure->message =
        loom_format("%s; compensation `%s` failed: %s", failure->message, step.id, result.failure->message);
    loom_failure **last = &failure->failed_compensations;
    while (*last) last = &(*last)->next;
    *last = result.failure;
}

loom_result loom_saga_end(loom_saga *saga, loom_result result) {
    if (!result.failure && !loom_is_json(result.value)) {
        result = loom_invalid("the saga's value is not JSON in UTF-8");
    }
    result = loom_apply_deferred_error(result);
    while (saga->newest) {
        struct loom_compensator *compensator = saga->newest;
        saga->newest = compensator->older;
        if (result.failure) compensate(compensator->step, result.failure);
        free(compensator);
    }
    return result;
}
