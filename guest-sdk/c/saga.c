// Undoing steps when a later one fails.

#include "internal.h"

struct loom_compensator {
    struct loom_compensator *older;
    loom_op step;
    // The step's id, tool and input.
    char strings[];
};

void loom_on_failure(loom_saga *saga, loom_op step) {
    const char *mistake =
        step.kind == LOOM_STEP && step.name ? loom_mistake_in(step) : "a compensator is a `loom_step`";
    if (!loom_expect(!mistake, mistake)) return;
    const char *id = step.id ? step.id : step.name, *input = or_null(step.input);
    struct loom_compensator *it = malloc(sizeof *it + strlen(id) + strlen(step.name) + strlen(input) + 3);
    loom_require(it, "out of memory");
    *it = (struct loom_compensator){saga->newest, step};
    char *end = it->strings;
    it->step.id = end, end = stpcpy(end, id) + 1;
    it->step.name = end, end = stpcpy(end, step.name) + 1;
    it->step.input = strcpy(end, input);
    saga->newest = it;
}

loom_result loom_saga_step(loom_saga *saga, loom_op step, const char *undo) {
    // Now, as after the step there would be an effect that nothing undoes.
    if (!undo || !*undo || !loom_is_text(undo)) return loom_invalid("`undo` must be the name of a tool");
    loom_result result = loom_await(step);
    if (!result.failure) loom_on_failure(saga, loom_step(undo, result.value));
    return result;
}

static void compensate(loom_op step, loom_failure *failure) {
    loom_result result = loom_await(step);
    // Cancellation strikes once, and may strike this call before its tool has run.
    if (loom_is_cancelled(result)) {
        loom_supersede(failure, result);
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
    result = loom_add_postponed(result);
    for (struct loom_compensator *it; (it = saga->newest); free(it)) {
        saga->newest = it->older;
        if (result.failure) compensate(it->step, result.failure);
    }
    return result;
}
