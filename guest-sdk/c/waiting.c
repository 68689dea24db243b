// Waits for operations, and takes requests meanwhile.
//
// C has one stack, so a handler runs inside the wait that the flow is in. If that handler waits too, the host
// may deliver an outcome that the flow is waiting for. The outcome then stays in the flow's `loom_started`
// until the handler has returned. No `accept` is open while a handler runs, so waits nest only this one
// level.

#include "internal.h"

// The operations of one call of `loom_wait_for_any`.
typedef struct {
    loom_started *started;
    size_t count;
} wait_set;

// The flow's wait, while a handler runs inside it. Otherwise NULL.
static const wait_set *interrupted_wait;
static bool is_accept_open;
static loom_host_handle accept_handle;
static uint64_t arrivals;

// The message of the cancellation, once the host has delivered it. Otherwise NULL.
static char *cancellation;
// True if only a handler or an `accept` has seen the cancellation, so the flow's own code has yet to.
static bool has_flow_missed_cancellation;

static loom_result make_cancellation(void) {
    return loom_permanent("loom.cancelled", cancellation, NULL);
}

// Remembers the cancellation, if `result` is the first sign of it.
static void record_cancellation(loom_result result) {
    if (cancellation || !loom_is_cancelled(result)) return;
    cancellation = strdup(result.failure->message);
    loom_require(cancellation, "out of memory");
    has_flow_missed_cancellation = true;
}

loom_result loom_note_cancellation(loom_result result) {
    record_cancellation(result);
    if (!interrupted_wait && loom_is_cancelled(result)) has_flow_missed_cancellation = false;
    return result;
}

loom_result loom_take_missed_cancellation(void) {
    if (interrupted_wait || !has_flow_missed_cancellation) return (loom_result){0};
    return loom_note_cancellation(make_cancellation());
}

bool loom_was_cancelled(void) {
    return cancellation;
}

static bool may_accept(void) {
    return !interrupted_wait && !cancellation;
}

bool loom_takes_requests(void) {
    return loom_has_handlers() && may_accept();
}

void loom_stop_accepting(void) {
    if (is_accept_open) loom_kernel_concurrent_abandon(accept_handle);
    is_accept_open = false;
}

void loom_abandon(loom_started *started) {
    if (started->is_open) loom_kernel_concurrent_abandon(started->handle);
    if (started->arrival) loom_kernel_types_outcome_free(&started->outcome);
    started->is_open = false;
    started->arrival = 0;
}

// Closes the flow's receives. Otherwise one could take a message during a handler, and then lose its race.
static void set_receives_aside(const wait_set *wait) {
    for (loom_started *entry = wait->started; entry < wait->started + wait->count; entry++) {
        if (entry->is_open && entry->op->kind == LOOM_RECEIVE) loom_abandon(entry);
    }
}

// Returns true if `entry` is a condition or a receive that was set aside. The host does not know of either.
static bool has_no_handle(const loom_started *entry) {
    return !entry->is_open && !entry->arrival;
}

static void reopen_receives(const wait_set *wait) {
    for (loom_started *entry = wait->started; entry < wait->started + wait->count; entry++) {
        if (has_no_handle(entry) && entry->op->kind == LOOM_RECEIVE) *entry = loom_start(entry->op);
    }
}

// Stores `completion` in the operation that it belongs to. Returns false if `wait` does not have it.
static bool store(const wait_set *wait, loom_kernel_concurrent_completion_t completion) {
    for (loom_started *entry = wait->started; entry < wait->started + wait->count; entry++) {
        if (!entry->is_open || entry->handle != completion.handle) continue;
        entry->is_open = false;
        entry->arrival = ++arrivals;
        entry->outcome = completion.outcome;
        return true;
    }
    return false;
}

static void on_accept_ended(const wait_set *wait, loom_kernel_types_outcome_t *outcome) {
    is_accept_open = false;
    size_t mark = loom_mark();
    loom_result request = loom_take_outcome(outcome);
    if (request.failure) {
        record_cancellation(request);
        loom_require(cancellation, request.failure->message);
    } else {
        interrupted_wait = wait;
        loom_serve(accept_handle, request.value);
        interrupted_wait = NULL;
    }
    loom_release(mark);
}

// Waits for the host's next completion, and passes it on.
static void deliver_next(const wait_set *wait) {
    if (interrupted_wait) set_receives_aside(interrupted_wait);
    loom_kernel_concurrent_completion_t completion;
    loom_kernel_concurrent_next(&completion);
    if (store(wait, completion)) return;
    if (interrupted_wait) {
        store(interrupted_wait, completion);
    } else {
        on_accept_ended(wait, &completion.outcome);
    }
}

// Returns the operation whose outcome arrived first, or NULL.
static loom_started *first_arrived(const wait_set *wait) {
    loom_started *first = NULL;
    for (loom_started *entry = wait->started; entry < wait->started + wait->count; entry++) {
        if (entry->arrival && (!first || entry->arrival < first->arrival)) first = entry;
    }
    return first;
}

static loom_started *find(const wait_set *wait, bool (*matches)(const loom_started *entry)) {
    for (loom_started *entry = wait->started; entry < wait->started + wait->count; entry++) {
        if (matches(entry)) return entry;
    }
    return NULL;
}

static bool is_open(const loom_started *entry) {
    return entry->is_open;
}

static bool is_condition(const loom_started *entry) {
    return entry->op->kind == LOOM_UNTIL;
}

static bool is_met_condition(const loom_started *entry) {
    return is_condition(entry) && entry->op->condition(entry->op->context);
}

// Returns true if the cancellation has come, but the host could not fail `entry` with it.
static bool needs_cancellation(const loom_started *entry) {
    return cancellation && !entry->is_cleanup && has_no_handle(entry);
}

// The operation that has ended a wait, and its result.
typedef struct {
    loom_started *entry;
    loom_result result;
} wait_end;

static wait_end await_end(const wait_set *wait) {
    while (true) {
        loom_started *entry = first_arrived(wait);
        if (entry) return (wait_end){entry, loom_take_outcome(&entry->outcome)};
        entry = find(wait, needs_cancellation);
        if (entry) return (wait_end){entry, make_cancellation()};
        entry = find(wait, is_met_condition);
        if (entry) return (wait_end){entry, loom_ok(NULL)};

        reopen_receives(wait);
        // With no handler, an `accept` takes no request. It only lets a condition see a cancellation.
        if (!is_accept_open && may_accept() && (loom_has_handlers() || find(wait, is_condition))) {
            accept_handle = loom_kernel_requests_accept();
            is_accept_open = true;
        }
        if (!may_accept() && !find(wait, is_open)) {
            const char *why = "the condition can never become true, because no other handler can start";
            return (wait_end){wait->started, loom_permanent("deadlock", why, NULL)};
        }
        deliver_next(wait);
    }
}

loom_result loom_wait_for_any(loom_started *started, size_t count, size_t *index) {
    wait_end end = await_end(&(wait_set){started, count});
    if (!loom_has_handlers()) loom_stop_accepting();
    *index = end.entry - started;
    return loom_note_cancellation(end.result);
}
