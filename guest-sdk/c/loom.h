// Flows and tools in C.
//
// Values are JSON text. The SDK owns every pointer that it returns, which lives until the flow or tool ends
// or `loom_release` frees it, and never frees one that it is given. Unless it says otherwise, a string ends
// with a NUL and is UTF-8. Running out of memory aborts.
//
// A wrong argument, such as invalid JSON or a negative duration, gives the failure `loom.invalid`. A call
// that returns no `loom_result` then does nothing, and the next operation gives that failure.

#ifndef LOOM_H
#define LOOM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Memory

// Marks the present, for `loom_release`.
size_t loom_mark(void);
// Frees all that the SDK has returned since `mark`. A long loop calls it once a turn.
void loom_release(size_t mark);
// Like `sprintf`, into memory of the right size. It escapes nothing.
const char *loom_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

// JSON

// Valid JSON text. As a value for the host, NULL stands for `null`.
typedef const char *loom_json;

// JSON in the source, without backslashes: `LOOM_JSON({"n":1})`.
#define LOOM_JSON(...) #__VA_ARGS__

// Text that may hold NULs. One more follows it, which `length` does not count.
typedef struct {
    const char *bytes;
    size_t length;
} loom_text;

// The value of `key`, or NULL if `object` is not an object that has it.
loom_json loom_field(loom_json object, const char *key);
// The items of `array`, and how many there are. NULL and 0 if it is not an array.
const loom_json *loom_items(loom_json array, size_t *count);
// The text of `string`. Its `bytes` are NULL if it is not a string.
loom_text loom_unquote(loom_json string);
// Text as it is written between the quotes of a JSON string.
const char *loom_escape(const char *bytes, size_t length);
// A C string as a JSON string.
loom_json loom_quote(const char *text);

// Results

typedef enum { LOOM_PERMANENT, LOOM_TRANSIENT, LOOM_UNKNOWN } loom_failure_kind;

typedef struct loom_failure {
    const char *code;
    const char *message;
    // NULL if there is none.
    loom_json data;
    loom_failure_kind kind;
    // 0 leaves the pause to the retry policy.
    uint64_t retry_after_ms;
    // The first compensator that failed while a saga unwound from this. Its `next` is the second.
    struct loom_failure *failed_compensations, *next;
    // A cancellation came while a saga or `loom_parallel` was unwinding from this.
    bool hides_cancellation;
} loom_failure;

// What flows, tools and operations give: a `failure`, or else a `value`.
typedef struct {
    loom_json value;
    loom_failure *failure;
    bool continued;
} loom_result;

// These copy their arguments, so a buffer on the stack will do.
loom_result loom_ok(loom_json output);
// Ends a flow, and starts a successor with this input, an empty log and the same inbox.
loom_result loom_continue_as_new(loom_json input);
// Another attempt would fail too. `data` may be NULL, here and below.
loom_result loom_permanent(const char *code, const char *message, loom_json data);
// Nothing took effect, and another attempt may succeed.
loom_result loom_transient(const char *code, const char *message, loom_json data);
// The work may have taken effect.
loom_result loom_unknown(const char *code, const char *message, loom_json data);

// The failure as it was first raised, inside any number of `loom.failed` wrappers.
const loom_failure *loom_root(const loom_failure *failure);
// Whether this operation ran out of time.
bool loom_is_timeout(loom_result result);
// Whether this execution was cancelled.
bool loom_is_cancelled(loom_result result);

// Gives a result's value, or returns its failure from the enclosing function.
#define LOOM_TRY(...)                              \
    ({                                             \
        loom_result loom_tried = (__VA_ARGS__);    \
        if (loom_tried.failure) return loom_tried; \
        loom_tried.value;                          \
    })

// Operations

typedef struct {
    uint32_t max_attempts;
    uint64_t backoff_ms;
    double multiplier;
    uint64_t max_backoff_ms;
} loom_retry;

// The default pauses, with this many attempts. One means no retry.
loom_retry loom_attempts(uint32_t max_attempts);

#define LOOM_NO_TIMEOUT UINT64_MAX

// Something to wait for. It starts only when awaited, and copies none of its strings.
typedef struct {
    enum { LOOM_STEP, LOOM_CHILD, LOOM_GATE, LOOM_RECEIVE, LOOM_SLEEP, LOOM_SLEEP_UNTIL } kind;
    const char *name;
    loom_json input;
    uint64_t ms;

    // Of a step or child: its name in the log, in place of the tool's or flow's.
    const char *id;
    // Of a gate, or of each attempt of a step.
    uint64_t timeout_ms;
    // Of a step: replaces the manifest's policy, unless `max_attempts` is 0.
    loom_retry retry;
    // Of a child: whether it outlives its parent, and the only tools that it may call, with NULL last.
    bool detached;
    const char *const *grants;
    // Of a gate: what the approver is shown, a schema for the answer, and an outside system's key.
    loom_json view, answer_schema;
    const char *correlation_key;
} loom_op;

// Options follow the arguments: `loom_step("charge", order, .id = "deposit", .timeout_ms = 5000)`.
#define loom_step(tool, json, ...) LOOM_OP(LOOM_STEP, .name = (tool), .input = (json), __VA_ARGS__)
#define loom_child(flow, json, ...) LOOM_OP(LOOM_CHILD, .name = (flow), .input = (json), __VA_ARGS__)
#define loom_gate(on, ...) LOOM_OP(LOOM_GATE, .name = (on), __VA_ARGS__)
#define loom_receive(topic) LOOM_OP(LOOM_RECEIVE, .name = (topic))
#define loom_sleep(duration_ms) LOOM_OP(LOOM_SLEEP, .ms = (duration_ms))
#define loom_sleep_until(unix_ms) LOOM_OP(LOOM_SLEEP_UNTIL, .ms = (unix_ms))

// Only a function can make the compiler report an operation that nobody awaits.
__attribute__((warn_unused_result)) static inline loom_op loom_must_await(loom_op op) {
    return op;
}

// An option overrides the default timeout on purpose: 0 is a timeout like any other.
// clang-format off
#define LOOM_OP(...)                                                               \
    _Pragma("clang diagnostic push")                                               \
    _Pragma("clang diagnostic ignored \"-Winitializer-overrides\"")                \
    loom_must_await((loom_op){.timeout_ms = LOOM_NO_TIMEOUT, .kind = __VA_ARGS__}) \
    _Pragma("clang diagnostic pop")
// clang-format on

// Runs `op` to its end. A timer's value is `null`.
loom_result loom_await(loom_op op);
// Starts all of `ops`, gives the result of the first to end and its index, and abandons the rest.
loom_result loom_select(const loom_op *ops, size_t count, size_t *winner);
// Abandons `op` and fails with `loom.timeout` if it takes longer than `ms`.
loom_result loom_timeout(uint64_t ms, loom_op op);
// Runs `ops`, at most `limit` at once, and gives an array of their values in order. After a failure it
// starts no more, lets those in flight end, and gives the failure that came first.
loom_result loom_parallel(size_t limit, const loom_op *ops, size_t count);
// Starts a child detached, and never hears of it again.
void loom_fire_and_forget(loom_op child);

// Sagas

// Starts as `{0}`. It copies its compensators, so `loom_release` leaves them alone.
typedef struct {
    struct loom_compensator *newest;
} loom_saga;

// Registers a step that undoes something.
void loom_on_failure(loom_saga *saga, loom_op compensator);
// Awaits `step` and, if it succeeds, registers the tool `undo` with its output.
loom_result loom_saga_step(loom_saga *saga, loom_op step, const char *undo);
// Ends the saga with `result`, and returns that. If it is a failure, every compensator runs, newest first.
loom_result loom_saga_end(loom_saga *saga, loom_result result);

// A flow's calls that do not wait

// Records `choice` and returns it. A replay returns the recorded one. `details` may be NULL.
loom_json loom_decide(const char *id, loom_json choice, loom_json details);
// Appends a domain event.
void loom_emit(const char *event_type, loom_json payload);
// Guards a code change: false while replaying history that was recorded without it.
bool loom_patched(const char *id);
const char *loom_execution_id(void);

// Surfaces: JSON documents that a flow publishes. A path is keys joined by dots, and "" is the root.

// Replaces what is at `path`.
void loom_surface_set(const char *surface, const char *path, loom_json value);
// Merges `object` into the one at `path`.
void loom_surface_merge(const char *surface, const char *path, loom_json object);
// Adds `value` to the end of the array at `path`.
void loom_surface_append(const char *surface, const char *path, loom_json value);
// Deletes what is at `path`.
void loom_surface_remove(const char *surface, const char *path);
// Adds `number`, such as "1", to the one at `path`.
void loom_surface_increment(const char *surface, const char *path, loom_json number);

// A tool's calls

typedef struct {
    const char *execution_id, *step_id;
    // Counts from 1.
    uint32_t number;
    // The same for every attempt of one step.
    const char *idempotency_key;
} loom_attempt;

loom_attempt loom_tool_attempt(void);
// Appends a domain event, committed with the step's outcome.
void loom_tool_emit(const char *event_type, loom_json payload);
// Sends provisional text to whoever is watching. It is not journaled.
void loom_tool_progress(const char *delta);

// Exports

// A flow or a tool. Only `id` and `run` are required.
typedef struct {
    const char *id;
    loom_result (*run)(loom_json input);
    const char *description, *version;
    // The host refuses an input that does not fit, so `run` need not check it again.
    loom_json input_schema, output_schema;
} loom_export;

// Use each at most once: `LOOM_FLOWS({.id = "hello", .run = hello});`.
#define LOOM_FLOWS(...) const loom_export loom_flows[] = {__VA_ARGS__, {0}}
#define LOOM_TOOLS(...) const loom_export loom_tools[] = {__VA_ARGS__, {0}}

#endif
