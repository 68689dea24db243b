// Starts operations and waits for them.
//
// Each public function closes the handle of every operation that it starts before it returns.

#include "internal.h"

#include <inttypes.h>

loom_retry loom_attempts(uint32_t max_attempts) {
    return (loom_retry){max_attempts, .backoff_ms = 100, .multiplier = 2, .max_backoff_ms = 30000};
}

static loom_kernel_types_task_t task_of(loom_op op) {
    loom_retry retry = op.retry;
    return (loom_kernel_types_task_t){
        .id = borrow_string(op.id ? op.id : op.name),
        .tool = borrow_string(op.name),
        .input = borrow_string(json_or_null(op.input)),
        .retry = {retry.max_attempts > 0,
                  {retry.max_attempts, retry.backoff_ms, retry.multiplier, retry.max_backoff_ms}},
        .timeout_ms = {op.timeout_ms != LOOM_NO_TIMEOUT, op.timeout_ms},
    };
}

static loom_kernel_types_child_t child_of(loom_op op) {
    size_t count = 0;
    while (op.grants && op.grants[count]) count++;
    app_string_t *grants = loom_allocate(count, sizeof *grants);
    for (size_t i = 0; i < count; i++) grants[i] = borrow_string(op.grants[i]);
    return (loom_kernel_types_child_t){
        .id = borrow_string(op.id ? op.id : op.name),
        .flow = borrow_string(op.name),
        .input = borrow_string(json_or_null(op.input)),
        .detached = op.detached,
        .grants = {op.grants != NULL, {grants, count}},
    };
}

static loom_kernel_types_gate_t gate_of(loom_op op) {
    return (loom_kernel_types_gate_t){
        .on = borrow_string(op.name),
        .timeout_ms = {op.timeout_ms != LOOM_NO_TIMEOUT, op.timeout_ms},
        .correlation_key = {op.correlation_key != NULL, borrow_string(op.correlation_key)},
        .view = {op.view != NULL, borrow_string(op.view)},
        .answer_schema = {op.answer_schema != NULL, borrow_string(op.answer_schema)},
    };
}

static loom_kernel_types_timer_t timer_of(loom_op op) {
    uint8_t tag = op.kind == LOOM_SLEEP ? LOOM_KERNEL_TYPES_TIMER_AFTER_MS : LOOM_KERNEL_TYPES_TIMER_AT_MS;
    return (loom_kernel_types_timer_t){tag, {op.ms}};
}

// Stores a request in a temporary and gives its address, because the bindings take requests by pointer.
#define ADDRESS_OF(request) ((__typeof__(request)[]){request})

static loom_host_handle open_handle(loom_op op) {
    switch (op.kind) {
    case LOOM_STEP:
        return loom_kernel_concurrent_execute(ADDRESS_OF(task_of(op)));
    case LOOM_CHILD:
        return loom_kernel_concurrent_spawn(ADDRESS_OF(child_of(op)));
    case LOOM_GATE:
        return loom_kernel_concurrent_suspend(ADDRESS_OF(gate_of(op)));
    case LOOM_RECEIVE:
        return loom_kernel_concurrent_receive(ADDRESS_OF(borrow_string(op.name)));
    case LOOM_SLEEP:
    case LOOM_SLEEP_UNTIL:
        return loom_kernel_concurrent_sleep(ADDRESS_OF(timer_of(op)));
    case LOOM_UNTIL:
        // The host knows nothing of conditions.
        abort();
    }
}

loom_started loom_start(const loom_op *op) {
    loom_started started = {.op = op, .is_cleanup = loom_was_cancelled(), .is_open = op->kind != LOOM_UNTIL};
    if (started.is_open) started.handle = open_handle(*op);
    return started;
}

loom_result loom_await(loom_op op) {
    if (loom_takes_requests()) return loom_select(&op, 1, &(size_t){0});
    LOOM_TRY(loom_check_op(op));
    loom_kernel_types_outcome_t outcome;
    loom_kernel_types_json_t *value = &outcome.val.ok;
    loom_kernel_types_failure_t *failure = &outcome.val.err;
    switch (op.kind) {
    case LOOM_STEP:
        outcome.is_err = !loom_kernel_syscalls_execute(ADDRESS_OF(task_of(op)), value, failure);
        break;
    case LOOM_CHILD:
    case LOOM_UNTIL:
        // The host has no blocking call for these.
        return loom_select(&op, 1, &(size_t){0});
    case LOOM_GATE:
        outcome.is_err = !loom_kernel_syscalls_suspend(ADDRESS_OF(gate_of(op)), value, failure);
        break;
    case LOOM_RECEIVE:
        outcome.is_err = !loom_kernel_syscalls_receive(ADDRESS_OF(borrow_string(op.name)), value, failure);
        break;
    case LOOM_SLEEP:
    case LOOM_SLEEP_UNTIL:
        if (loom_kernel_syscalls_sleep(ADDRESS_OF(timer_of(op)), failure)) return loom_ok(NULL);
        outcome.is_err = true;
    }
    return loom_note_cancellation(loom_take_outcome(&outcome));
}

loom_result loom_select(const loom_op *ops, size_t count, size_t *winner) {
    for (*winner = 0; *winner < count; ++*winner) LOOM_TRY(loom_check_op(ops[*winner]));
    if (count == 0) return loom_invalid("`loom_select` needs at least one operation");
    loom_started *started = loom_allocate(count, sizeof *started);
    for (size_t i = 0; i < count; i++) started[i] = loom_start(&ops[i]);
    loom_result result = loom_wait_for_any(started, count, winner);
    for (size_t i = 0; i < count; i++) {
        if (i != *winner) loom_abandon(&started[i]);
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
    for (size_t i = 0; i < count; i++) LOOM_TRY(loom_check_op(ops[i]));
    loom_json *values = loom_allocate(count, sizeof *values);
    // The first `running` entries are in use.
    loom_started *entries = loom_allocate(limit < count ? limit : count, sizeof *entries);
    size_t started = 0;
    size_t running = 0;
    loom_failure *first_failure = NULL;
    while (true) {
        while (!first_failure && started < count && running < limit) {
            entries[running] = loom_start(&ops[started]);
            started++;
            running++;
        }
        if (running == 0) break;
        size_t ended;
        loom_result result = loom_wait_for_any(entries, running, &ended);
        values[entries[ended].op - ops] = result.value;
        // Move the last running operation into the freed entry.
        running--;
        entries[ended] = entries[running];
        if (!first_failure) first_failure = result.failure;
        if (!first_failure) first_failure = loom_take_missed_cancellation().failure;
        if (first_failure) loom_keep_cancellation(first_failure, result);
    }
    if (first_failure) return (loom_result){.failure = first_failure};

    loom_buffer array;
    FILE *out = loom_buffer_open(&array);
    fputc('[', out);
    for (size_t i = 0; i < count; i++) fprintf(out, i ? ",%s" : "%s", values[i]);
    fputc(']', out);
    return (loom_result){.value = loom_buffer_close(&array).bytes};
}

void loom_fire_and_forget(loom_op child) {
    const char *error =
        child.kind == LOOM_CHILD ? loom_op_error(child) : "`loom_fire_and_forget` takes a `loom_child`";
    if (!loom_check_or_defer(!error, error)) return;
    child.detached = true;
    loom_kernel_concurrent_abandon(open_handle(child));
}
