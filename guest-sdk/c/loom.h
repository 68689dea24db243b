// Loom's C SDK, for writing flows and tools.
//
// Values are JSON text. Strings are NUL-terminated UTF-8, unless a function says otherwise.
//
// The SDK owns every pointer that it returns. The pointer stays valid until the flow or tool ends, or until
// `loom_release` frees it. The SDK never frees a pointer that you pass in. It aborts if memory runs out.
//
// A call with an invalid argument, such as malformed JSON or a negative duration, fails with `loom.invalid`.
// If the call does not return a `loom_result`, it does nothing, and the next operation returns that failure.

#ifndef LOOM_H
#define LOOM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Memory

// Returns a mark that you can later pass to `loom_release`.
size_t loom_mark(void);
// Frees everything that the SDK has returned since `mark`. In a long loop, call it once per iteration.
void loom_release(size_t mark);
// Like `sprintf`, but allocates the result. It does not escape its arguments for JSON.
const char *loom_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

// JSON

// Valid JSON text. When you pass a value to the host, NULL means `null`.
typedef const char *loom_json;

// Turns JSON into a string literal, so that its quotes need no backslashes: `LOOM_JSON({"n":1})`.
#define LOOM_JSON(...) #__VA_ARGS__

// Text that may contain NULs. It also has a terminating NUL, which `length` does not count.
typedef struct {
    const char *bytes;
    size_t length;
} loom_text;

// Returns the value of `key` in `object`. Returns NULL if the key is missing or `object` is not an object.
loom_json loom_field(loom_json object, const char *key);
// Returns the items of `array` and stores their number in `count`. If `array` is not an array, returns NULL
// and stores 0.
const loom_json *loom_items(loom_json array, size_t *count);
// Decodes a JSON string. If `string` is not a JSON string, the result's `bytes` is NULL.
loom_text loom_unquote(loom_json string);
// Escapes text for use inside a JSON string. The result has no surrounding quotes.
const char *loom_escape(const char *bytes, size_t length);
// Encodes a C string as a JSON string, with its quotes.
loom_json loom_quote(const char *text);

// Results

// Tells the host whether it may retry a tool. See `loom_permanent`, `loom_transient` and `loom_unknown`.
typedef enum { LOOM_PERMANENT, LOOM_TRANSIENT, LOOM_UNKNOWN } loom_failure_kind;

// Why a flow, a tool or an operation failed.
typedef struct loom_failure {
    // A stable, machine-readable code. Codes that start with `loom.` are reserved for Loom.
    const char *code;
    const char *message;
    // Details for programs to read, or NULL.
    loom_json data;
    loom_failure_kind kind;
    // How long the host should wait before a retry. If it is 0, the retry policy decides.
    uint64_t retry_after_ms;
    // A linked list of the compensators that failed while a saga was handling this failure, in the order
    // that they ran. Follow `next` to walk the list.
    struct loom_failure *failed_compensations;
    // The next entry, if this failure is in a `failed_compensations` list.
    struct loom_failure *next;
    // True if the execution was cancelled while a saga or `loom_parallel` was handling this failure.
    // `loom_is_cancelled` checks it.
    bool hides_cancellation;
} loom_failure;

// The result of a flow, a tool or an operation. If `failure` is NULL, `value` holds the output.
typedef struct {
    loom_json value;
    loom_failure *failure;
    // True if the result came from `loom_continue_as_new`.
    bool continued;
} loom_result;

// The next five functions copy their arguments, so you can pass them a buffer on the stack.

// Makes a successful result.
loom_result loom_ok(loom_json output);
// Makes a result that, when a flow returns it, ends the execution and starts a successor. The successor has
// this input, an empty log and the same inbox.
loom_result loom_continue_as_new(loom_json input);
// Makes a failure that a retry would not fix. `data` may be NULL.
loom_result loom_permanent(const char *code, const char *message, loom_json data);
// Makes a failure for work that did not take effect and may succeed on a retry. `data` may be NULL.
loom_result loom_transient(const char *code, const char *message, loom_json data);
// Makes a failure for work that may or may not have taken effect. `data` may be NULL.
loom_result loom_unknown(const char *code, const char *message, loom_json data);

// Returns the original failure, with every `loom.failed` wrapper removed.
const loom_failure *loom_root(const loom_failure *failure);
// Returns true if the operation that gave `result` timed out.
bool loom_is_timeout(loom_result result);
// Returns true if `result` reports that this execution was cancelled.
bool loom_is_cancelled(loom_result result);

// Evaluates to a result's value. If the result is a failure, returns it from the enclosing function instead.
#define LOOM_TRY(...)                              \
    ({                                             \
        loom_result loom_tried = (__VA_ARGS__);    \
        if (loom_tried.failure) return loom_tried; \
        loom_tried.value;                          \
    })

// Operations

// A step's retry policy. Start from `loom_attempts`, which fills in the default delays.
typedef struct {
    // The most attempts to make, including the first.
    uint32_t max_attempts;
    // The delay before the first retry.
    uint64_t backoff_ms;
    // The factor by which the delay grows after each retry.
    double multiplier;
    // The upper limit on the delay.
    uint64_t max_backoff_ms;
} loom_retry;

// Returns a retry policy with `max_attempts` and the default delays. Pass 1 to turn retries off.
loom_retry loom_attempts(uint32_t max_attempts);

// The value of a timeout that is not set. A timeout of 0 is a real timeout.
#define LOOM_NO_TIMEOUT UINT64_MAX

// An operation that a flow can wait for. Make one with `loom_step` or another of the macros below.
// It starts only when you await it. It does not copy its strings, so they must stay valid until then.
typedef struct {
    enum { LOOM_STEP, LOOM_CHILD, LOOM_GATE, LOOM_RECEIVE, LOOM_SLEEP, LOOM_SLEEP_UNTIL, LOOM_UNTIL } kind;
    // The name of the tool, flow, gate or topic.
    const char *name;
    // The input of a step or a child.
    loom_json input;
    // The duration or deadline of a timer.
    uint64_t ms;
    // The condition of `loom_until`, and the argument to call it with.
    bool (*condition)(void *context);
    void *context;

    // For a step or a child: its name in the log. The default is the name of the tool or flow.
    const char *id;
    // For a gate: how long to wait for an answer. For a step: the time limit of each attempt.
    uint64_t timeout_ms;
    // For a step: replaces the manifest's retry policy. It is ignored if `max_attempts` is 0.
    loom_retry retry;
    // For a child: if true, the child outlives its parent.
    bool detached;
    // For a child: a NULL-terminated list of the only tools that it may call.
    const char *const *grants;
    // For a gate: the data that the approver sees.
    loom_json view;
    // For a gate: a JSON Schema that the answer must match.
    loom_json answer_schema;
    // For a gate: a key that an external system knows, such as a ticket number.
    const char *correlation_key;
} loom_op;

// A call of a tool. Options follow the arguments:
// `loom_step("charge", order, .id = "deposit", .timeout_ms = 5000)`.
#define loom_step(tool, json, ...) LOOM_OP(LOOM_STEP, .name = (tool), .input = (json), __VA_ARGS__)
// A child execution of a flow. Options follow the arguments, as in `loom_step`.
#define loom_child(flow, json, ...) LOOM_OP(LOOM_CHILD, .name = (flow), .input = (json), __VA_ARGS__)
// A wait for an answer from `loom resume`. Options follow the name, as in `loom_step`.
#define loom_gate(on, ...) LOOM_OP(LOOM_GATE, .name = (on), __VA_ARGS__)
// A wait for the oldest unread message of `topic`.
#define loom_receive(topic) LOOM_OP(LOOM_RECEIVE, .name = (topic))
// A durable timer that fires after `duration_ms`.
#define loom_sleep(duration_ms) LOOM_OP(LOOM_SLEEP, .ms = (duration_ms))
// A durable timer that fires at `unix_ms`, in milliseconds since the Unix epoch.
#define loom_sleep_until(unix_ms) LOOM_OP(LOOM_SLEEP_UNTIL, .ms = (unix_ms))
// A wait until `function(argument)` returns true. The SDK calls it at the start and after each handler.
#define loom_until(function, argument) LOOM_OP(LOOM_UNTIL, .condition = (function), .context = (argument))

// A step that makes a request to another execution, and whose value is the handler's output. The flow must be
// allowed the tool `loom.call`. Options follow the arguments, as in `loom_step`.
#define loom_call(execution_id, request, json, ...) \
    loom_step("loom.call", loom_call_input((execution_id), (request), (json)), __VA_ARGS__)
// Like `loom_call`, but calls a handler or a query of the entity that has this flow and key.
#define loom_call_entity(flow, key, request, json, ...) \
    loom_step("loom.call", loom_entity_input((flow), (key), (request), (json)), __VA_ARGS__)

// An event that starts the flows that subscribe to its type.
typedef struct {
    const char *type;
    // The input of those flows.
    loom_json payload;
    // Events of one type that have the same id start each flow only once. It may be NULL.
    const char *id;
    // The person whose data the event holds, or NULL.
    const char *subject;
} loom_event;

// A step that publishes an event, and whose value is `{"executions": […]}`. The flow must be allowed the tool
// `loom.publish`. The event's `.id` and `.subject` may follow the arguments.
#define loom_publish(event_type, json, ...) \
    loom_step("loom.publish",               \
              loom_event_input((loom_event){.type = (event_type), .payload = (json), __VA_ARGS__}))

// These build the inputs of the three steps above.
loom_json loom_call_input(const char *execution_id, const char *request, loom_json payload);
loom_json loom_entity_input(const char *flow, const char *key, const char *request, loom_json payload);
loom_json loom_event_input(loom_event event);

// Makes the compiler report an operation that is never awaited. The macros need this function because
// `warn_unused_result` cannot be applied to a macro.
__attribute__((warn_unused_result)) static inline loom_op loom_must_await(loom_op op) {
    return op;
}

// 0 is a valid timeout, so this macro sets `timeout_ms` to `LOOM_NO_TIMEOUT` first. The caller's option then
// overrides that initializer, and the pragmas silence the warning about it.
// clang-format off
#define LOOM_OP(...)                                                               \
    _Pragma("clang diagnostic push")                                               \
    _Pragma("clang diagnostic ignored \"-Winitializer-overrides\"")                \
    loom_must_await((loom_op){.timeout_ms = LOOM_NO_TIMEOUT, .kind = __VA_ARGS__}) \
    _Pragma("clang diagnostic pop")
// clang-format on

// Starts `op` and waits for its result. The value of a timer or a condition is `null`.
loom_result loom_await(loom_op op);
// Starts all of `ops` and returns the result of the first one to finish. Stores its index in `winner`, and
// abandons the other operations.
loom_result loom_select(const loom_op *ops, size_t count, size_t *winner);
// Awaits `op`. If it takes longer than `ms`, abandons it and fails with `loom.timeout`.
loom_result loom_timeout(uint64_t ms, loom_op op);
// Runs `ops`, at most `limit` at a time, and returns a JSON array of their values in input order.
// After a failure it starts no more operations, waits for the running ones, and returns the first failure.
loom_result loom_parallel(size_t limit, const loom_op *ops, size_t count);
// Starts a detached child and does not wait for it. The flow never learns the child's outcome.
void loom_fire_and_forget(loom_op child);

// Requests

// Handles one request, and returns its reply. A failure fails only that request. The SDK frees what it has
// returned to the handler once the handler returns, so copy any value that you keep.
typedef loom_result (*loom_handler)(loom_json payload, void *context);

// Calls `handler` with `context` for each request called `name`, from now until the flow ends. It replaces
// any earlier handler of that name. `context` must stay valid for as long as the flow can wait.
//
// Handlers run while the flow waits, one at a time, in the order that their requests arrived. A handler may
// await operations. The flow and later requests then wait until that handler has returned.
void loom_handle(const char *name, loom_handler handler, void *context);

// Sagas

// A list of compensators, which are steps that undo earlier work. Initialize it with `{0}`.
// The saga keeps its own copy of each compensator, which `loom_release` does not free.
typedef struct {
    struct loom_compensator *newest;
} loom_saga;

// Registers `compensator`, a step that runs if the saga fails.
void loom_on_failure(loom_saga *saga, loom_op compensator);
// Awaits `step`. If it succeeds, registers a compensator that calls the tool `undo` with the step's output.
loom_result loom_saga_step(loom_saga *saga, loom_op step, const char *undo);
// Ends the saga and returns `result`. If `result` is a failure, first runs every compensator, newest first.
loom_result loom_saga_end(loom_saga *saga, loom_result result);

// Flow calls that do not wait

// Records `choice` in the log and returns it. A replay returns the recorded choice. `details` may be NULL.
loom_json loom_decide(const char *id, loom_json choice, loom_json details);
// Appends a domain event to the log. In a tool, use `loom_tool_emit`.
void loom_emit(const char *event_type, loom_json payload);
// Sets the attributes by which `loom ls --attribute` finds this execution. `attributes` is a JSON object of
// strings, numbers and booleans. A `null` removes an attribute, and other attributes keep their values.
void loom_set_attributes(loom_json attributes);
// Guards a code change. Returns false while the flow replays history that was recorded without this call,
// and true otherwise.
bool loom_patched(const char *id);
// Returns the id of this execution.
const char *loom_execution_id(void);

// Surfaces
//
// A surface is a JSON document that a flow publishes. A path is a list of keys joined by dots, and the path
// "" is the whole document.

// Replaces the value at `path`.
void loom_surface_set(const char *surface, const char *path, loom_json value);
// Merges the fields of `object` into the object at `path`.
void loom_surface_merge(const char *surface, const char *path, loom_json object);
// Appends `value` to the array at `path`.
void loom_surface_append(const char *surface, const char *path, loom_json value);
// Deletes the value at `path`.
void loom_surface_remove(const char *surface, const char *path);
// Adds `number`, which is JSON text such as "1", to the number at `path`.
void loom_surface_increment(const char *surface, const char *path, loom_json number);

// Tool calls

// One attempt to run a tool for a step.
typedef struct {
    const char *execution_id;
    const char *step_id;
    // The first attempt is number 1.
    uint32_t number;
    // Every attempt of a step has the same key.
    const char *idempotency_key;
} loom_attempt;

// Returns the attempt that is running.
loom_attempt loom_tool_attempt(void);
// Appends a domain event. The host commits it together with the step's outcome.
void loom_tool_emit(const char *event_type, loom_json payload);
// Streams provisional text to clients that are watching the execution. The log does not record it.
void loom_tool_progress(const char *delta);
// Returns true once the execution is being cancelled. An `interruptible` tool that has called this gets five
// seconds to clean up before the host stops it.
bool loom_tool_is_cancelled(void);

// Exports

// A request that a flow handles. Only `name` is required.
typedef struct {
    const char *name;
    // A JSON Schema. The host refuses a payload that does not match it.
    loom_json input_schema;
    // A JSON Schema that describes the reply.
    loom_json output_schema;
} loom_request;

// A topic that a flow receives. The host refuses to send a message that does not match the JSON Schema.
typedef struct {
    const char *name;
    loom_json schema;
} loom_topic;

// Lists a flow's requests: `.requests = LOOM_REQUESTS({.name = "add", .input_schema = NUMBER})`.
#define LOOM_REQUESTS(...) ((const loom_request[]){__VA_ARGS__, {0}})
// Lists a flow's topics: `.topics = LOOM_TOPICS({.name = "notes", .schema = STRING})`.
#define LOOM_TOPICS(...) ((const loom_topic[]){__VA_ARGS__, {0}})

// A flow or a tool that the component exports. Only `id` and `run` are required.
typedef struct {
    const char *id;
    loom_result (*run)(loom_json input);
    const char *description;
    const char *version;
    // A JSON Schema. The host rejects an input that does not match it, so `run` need not check again.
    loom_json input_schema;
    // A JSON Schema that describes the output.
    loom_json output_schema;
    // For a flow: the result of `LOOM_REQUESTS`.
    const loom_request *requests;
    // For a flow: the result of `LOOM_TOPICS`.
    const loom_topic *topics;
} loom_export;

// Lists the component's flows. Use it at most once: `LOOM_FLOWS({.id = "hello", .run = hello});`.
#define LOOM_FLOWS(...) const loom_export loom_flows[] = {__VA_ARGS__, {0}}
// Lists the component's tools. Use it at most once: `LOOM_TOOLS({.id = "greet", .run = greet});`.
#define LOOM_TOOLS(...) const loom_export loom_tools[] = {__VA_ARGS__, {0}}

#endif
