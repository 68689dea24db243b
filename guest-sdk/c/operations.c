// Waiting, for one operation or several.
//
// Each function closes every handle that it opens before it returns. So whatever `next` gives is its own,
// and no table of handles is needed.

#include "internal.h"

#include <inttypes.h>

typedef loom_kernel_concurrent_handle_t handle;

loom_retry loom_attempts(uint32_t max_attempts) {
    return (loom_retry){max_attempts, .backoff_ms = 100, .multiplier = 2, .max_backoff_ms = 30000};
}

static loom_kernel_types_task_t task_of(loom_op op) {
    loom_retry retry = op.retry;
    return (loom_kernel_types_task_t){
        .id = lend(op.id ? op.id : op.name),
        .tool = lend(op.name),
        .input = lend(or_null(op.input)),
        .retry = {retry.max_attempts > 0,
                  {retry.max_attempts, retry.backoff_ms, retry.multiplier, retry.max_backoff_ms}},
        .timeout_ms = {op.timeout_ms != LOOM_NO_TIMEOUT, op.timeout_ms},
    };
}

static loom_kernel_types_child_t child_of(loom_op op) {
    size_t count = 0;
    while (op.grants && op.grants[count]) count++;
    app_string_t *grants = loom_allocate(count, sizeof *grants);
    for (size_t i = 0; i < count; i++) grants[i] = lend(op.grants[i]);
    return (loom_kernel_types_child_t){
        .id = lend(op.id ? op.id : op.name),
        .flow = lend(op.name),
        .input = lend(or_null(op.input)),
        .detached = op.detached,
        .grants = {op.grants != NULL, {grants, count}},
    };
}

static loom_kernel_types_gate_t gate_of(loom_op op) {
    return (loom_kernel_types_gate_t){
        .on = lend(op.name),
        .timeout_ms = {op.timeout_ms != LOOM_NO_TIMEOUT, op.timeout_ms},
        .correlation_key = {op.correlation_key != NULL, lend(op.correlation_key)},
        .view = {op.view != NULL, lend(op.view)},
        .answer_schema = {op.answer_schema != NULL, lend(op.answer_schema)},
    };
}

static loom_kernel_types_timer_t timer_of(loom_op op) {
    uint8_t tag = op.kind == LOOM_SLEEP ? LOOM_KERNEL_TYPES_TIMER_AFTER_MS : LOOM_KERNEL_TYPES_TIMER_AT_MS;
    return (loom_kernel_types_timer_t){tag, {op.ms}};
}

// The bindings take each request by address.
#define AT(request) ((__typeof__(request)[]){request})

static handle start(loom_op op) {
    switch (op.kind) {
    case LOOM_STEP:
        return loom_kernel_concurrent_execute(AT(task_of(op)));
    case LOOM_CHILD:
        return loom_kernel_concurrent_spawn(AT(child_of(op)));
    case LOOM_GATE:
        return loom_kernel_concurrent_suspend(AT(gate_of(op)));
    case LOOM_RECEIVE:
        return loom_kernel_concurrent_receive(AT(lend(op.name)));
    case LOOM_SLEEP:
    case LOOM_SLEEP_UNTIL:
        return loom_kernel_concurrent_sleep(AT(timer_of(op)));
    }
}

// Waits for one of the open `handles`, and says which.
static loom_result next(const handle *handles, size_t *index) {
    loom_kernel_concurrent_completion_t completion;
    loom_kernel_concurrent_next(&completion);
    for (*index = 0; handles[*index] != completion.handle;) ++*index;
    return loom_take_outcome(&completion.outcome);
}

loom_result loom_await(loom_op op) {
    LOOM_TRY(loom_check(op));
    loom_kernel_types_outcome_t outcome;
    loom_kernel_types_json_t *value = &outcome.val.ok;
    loom_kernel_types_failure_t *failure = &outcome.val.err;
    switch (op.kind) {
    case LOOM_STEP:
        outcome.is_err = !loom_kernel_syscalls_execute(AT(task_of(op)), value, failure);
        break;
    case LOOM_CHILD:
        return loom_select(&op, 1, &(size_t){0});
    case LOOM_GATE:
        outcome.is_err = !loom_kernel_syscalls_suspend(AT(gate_of(op)), value, failure);
        break;
    case LOOM_RECEIVE:
        outcome.is_err = !loom_kernel_syscalls_receive(AT(lend(op.name)), value, failure);
        break;
    case LOOM_SLEEP:
    case LOOM_SLEEP_UNTIL:
        if (loom_kernel_syscalls_sleep(AT(timer_of(op)), failure)) return loom_ok(NULL);
        outcome.is_err = true;
    }
    return loom_take_outcome(&outcome);
}

loom_result loom_select(const loom_op *ops, size_t count, size_t *winner) {
    for (*winner = 0; *winner < count; ++*winner) LOOM_TRY(loom_check(ops[*winner]));
    if (count == 0) return loom_invalid("`loom_select` needs at least one operation");
    handle *handles = loom_allocate(count, sizeof *handles);
    for (size_t i = 0; i < count; i++) handles[i] = start(ops[i]);
    loom_result result = next(handles, winner);
    for (size_t i = 0; i < count; i++) {
        if (i != *winner) loom_kernel_concurrent_abandon(handles[i]);
    }
    return result;
}

loom_result loom_timeout(uint64_t ms, loom_op op) {
    if (ms == LOOM_NO_TIMEOUT) return loom_await(op);
    size_t winner;
    loom_result result = loom_select((loom_op[]){op, loom_sleep(ms)}, 2, &winner);
    if (winner == 0 || result.failure) return result;
    return loom_permanent("loom.timeout", loom_format("timed out after %" PRIu64 "ms", ms), NULL);
}

loom_result loom_parallel(size_t limit, const loom_op *ops, size_t count) {
    if (limit == 0) return loom_invalid("`loom_parallel` needs a limit of at least 1");
    for (size_t i = 0; i < count; i++) LOOM_TRY(loom_check(ops[i]));
    loom_json *values = loom_allocate(count, sizeof *values);
    // The operations in flight: their handles, and their places in `ops`.
    handle *handles = loom_allocate(count, sizeof *handles);
    size_t *places = loom_allocate(count, sizeof *places);
    loom_failure *first = NULL;
    for (size_t started = 0, running = 0;;) {
        for (; !first && started < count && running < limit; running++) {
            handles[running] = start(ops[started]);
            places[running] = started++;
        }
        if (running == 0) break;
        size_t ended;
        loom_result result = next(handles, &ended);
        values[places[ended]] = result.value;
        handles[ended] = handles[--running];
        places[ended] = places[running];
        if (!first) first = result.failure;
        if (first) loom_supersede(first, result);
    }
    if (first) return (loom_result){.failure = first};

    loom_buffer array;
    FILE *out = loom_begin(&array);
    fputc('[', out);
    for (size_t i = 0; i < count; i++) fprintf(out, i ? ",%s" : "%s", values[i]);
    fputc(']', out);
    return (loom_result){.value = loom_finish(&array).bytes};
}

void loom_fire_and_forget(loom_op child) {
    const char *mistake =
        child.kind == LOOM_CHILD ? loom_mistake_in(child) : "`loom_fire_and_forget` takes a `loom_child`";
    if (!loom_expect(!mistake, mistake)) return;
    child.detached = true;
    loom_kernel_concurrent_abandon(start(child));
}
