// The flows of the Rust probe (../sdk) that C can express, with the same calls in the same order.

#include <inttypes.h>
#include <loom.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const char COUNT[] = LOOM_JSON({"type": "integer", "minimum": 0});
static const char STRING[] = LOOM_JSON({"type": "string"});

static uint64_t number(loom_json json) {
    return strtoull(json, NULL, 10);
}

static loom_json from_number(uint64_t n) {
    return loom_format("%" PRIu64, n);
}

static loom_json from_bool(bool holds) {
    return holds ? "true" : "false";
}

static loom_json code(loom_result result) {
    return result.failure ? loom_quote(loom_root(result.failure)->code) : "null";
}

static uint64_t now_ms(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

// Tools

static loom_result twice(loom_json n) {
    return loom_ok(from_number(number(n) * 2));
}

static loom_result nap(loom_json ms) {
    usleep(number(ms) * 1000);
    return loom_ok(ms);
}

static loom_result flaky(loom_json succeed_on) {
    uint32_t attempt = loom_tool_attempt().number;
    if (attempt >= number(succeed_on)) return loom_ok(from_number(attempt));
    loom_result busy = loom_transient("busy", "not yet", NULL);
    busy.failure->retry_after_ms = 5;
    return busy;
}

static loom_result decline(loom_json input) {
    loom_json why = LOOM_JSON({"OverLimit":{"limit":18446744073709551615}});
    return loom_permanent("declined", "the card was declined", why);
}

static loom_result undo(loom_json what) {
    loom_tool_emit("probe.undone", what);
    return loom_ok(NULL);
}

static loom_result whoami(loom_json input) {
    loom_attempt attempt = loom_tool_attempt();
    loom_json step = loom_quote(attempt.step_id);
    loom_tool_progress("looking");
    loom_tool_emit("probe.tool", step);
    return loom_ok(loom_format(LOOM_JSON({"execution":%s,"step":%s,"attempt":%u,"keyed":%s}),
                                         loom_quote(attempt.execution_id), step, attempt.number,
                                         from_bool(*attempt.idempotency_key)));
}

// Payloads, records, time, gates and continue-as-new

static loom_result raw(loom_json input) {
    return loom_await(loom_step("echo", input));
}

static loom_result big(loom_json n) {
    loom_json echoed = LOOM_TRY(loom_await(loom_step("echo", n)));
    return loom_ok(loom_decide("n", from_number(number(echoed)), NULL));
}

// The Rust probe reads this into a `json!`, which sorts its keys.
static loom_json sorted(loom_json identity) {
    return loom_format(LOOM_JSON({"attempt":%s,"execution":%s,"keyed":%s,"step":%s}),
                                 loom_field(identity, "attempt"), loom_field(identity, "execution"),
                                 loom_field(identity, "keyed"), loom_field(identity, "step"));
}

static loom_result records(loom_json input) {
    loom_json carrier = loom_decide("carrier", loom_quote("post"), loom_quote("it is the cheapest"));
    loom_json route = loom_quote(loom_patched("new-route") ? "new" : "old");
    loom_emit("probe.routed", loom_format(LOOM_JSON({"carrier":%s,"route":%s}), carrier, route));
    loom_json first = LOOM_TRY(loom_await(loom_step("whoami", NULL)));
    loom_json second = LOOM_TRY(loom_await(loom_step("whoami", NULL)));
    loom_json third = LOOM_TRY(loom_await(loom_step("whoami", NULL, .id = "third")));
    return loom_ok(loom_format("[%s,%s,%s,[%s,%s,%s]]", loom_quote(loom_execution_id()), carrier, route,
                               sorted(first), sorted(second), sorted(third)));
}

static loom_result publish(loom_json input) {
    loom_surface_set("ui", "title", loom_quote("Order"));
    loom_surface_merge("ui", "totals", LOOM_JSON({"items":1}));
    loom_surface_append("ui", "log", loom_quote("packed"));
    loom_surface_increment("ui", "totals.items", "2");
    loom_surface_remove("ui", "title");
    return loom_ok(NULL);
}

static loom_result clocks(loom_json input) {
    uint64_t start = now_ms(), pause = 20;
    LOOM_TRY(loom_await(loom_sleep(pause)));
    loom_json relative = from_bool(now_ms() - start >= pause);
    LOOM_TRY(loom_await(loom_sleep_until(start + 3 * pause)));
    loom_json absolute = from_bool(now_ms() - start >= 3 * pause);
    usleep(pause * 1000);
    return loom_ok(loom_format("[%s,%s,%s]", relative, absolute, from_bool(now_ms() - start >= 4 * pause)));
}

static const char *uuid(void) {
    uint16_t part[8];
    arc4random_buf(part, sizeof part);
    return loom_format("%04x%04x-%04x-4%03x-%04x-%04x%04x%04x", part[0], part[1], part[2], part[3] & 0xFFF,
                       0x8000 | (part[4] & 0x3FFF), part[5], part[6], part[7]);
}

static loom_result entropy(loom_json input) {
    double first = arc4random() / 0x1p32;
    loom_json id = loom_quote(uuid());
    uint64_t start = now_ms();
    usleep(50 * 1000);
    uint64_t elapsed = now_ms() - start;
    return raw(loom_format("[%.10f,%s,%" PRIu64 ",%.10f]", first, id, elapsed, arc4random() / 0x1p32));
}

static loom_result ask(loom_json timeout_ms) {
    loom_op gate = loom_gate("number", .view = loom_quote("Pick a number"), .correlation_key = "ticket-7",
                             .answer_schema = COUNT, .timeout_ms = number(timeout_ms));
    loom_result answer = loom_await(gate);
    return loom_is_timeout(answer) ? loom_ok(NULL) : answer;
}

static loom_result countdown(loom_json left) {
    if (number(left) == 0) return loom_ok(loom_quote(loom_execution_id()));
    return loom_continue_as_new(from_number(number(left) - 1));
}

static loom_result renamed(loom_json flag) {
    return loom_ok(from_bool(strcmp(flag, "true") != 0));
}

// Concurrency and messages

static loom_result joined(loom_json input) {
    loom_op ops[] = {loom_step("double", "1"), loom_step("double", "2"), loom_sleep(10)};
    size_t count;
    const loom_json *values = loom_items(LOOM_TRY(loom_parallel(3, ops, 3)), &count);
    return loom_ok(loom_format("[%s,%s,10]", values[0], values[1]));
}

static loom_result race(loom_json ms) {
    loom_op ops[] = {loom_gate("go", .answer_schema = STRING), loom_sleep(number(ms))};
    size_t winner;
    loom_json answer = LOOM_TRY(loom_select(ops, 2, &winner));
    loom_json doubled = LOOM_TRY(loom_await(loom_step("double", "21")));
    return loom_ok(loom_format("[%s,%s]", winner == 0 ? answer : loom_quote("timer"), doubled));
}

static loom_result wide(loom_json steps) {
    size_t count = number(steps);
    loom_op *ops = calloc(count, sizeof *ops);
    for (size_t i = 0; i < count; i++) ops[i] = loom_step("double", from_number(i + 1));
    loom_result result = loom_parallel(SIZE_MAX, ops, count);
    free(ops);
    const loom_json *values = loom_items(LOOM_TRY(result), &count);
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) sum += number(values[i]);
    return loom_ok(from_number(sum));
}

// An operation runs no code of ours that could count those in flight, so only the log shows the limit held.
static loom_result bounded(loom_json input) {
    loom_op ops[] = {loom_sleep(60), loom_sleep(10), loom_sleep(40),
                     loom_sleep(20), loom_sleep(50), loom_sleep(30)};
    LOOM_TRY(loom_parallel(3, ops, 6));
    return loom_ok("[[60,10,40,20,50,30],3]");
}

static loom_result stale_receive(loom_json input) {
    loom_result early = loom_timeout(10, loom_receive("note"));
    LOOM_TRY(loom_await(loom_gate("go")));
    loom_json first = LOOM_TRY(loom_await(loom_receive("note")));
    loom_json second = LOOM_TRY(loom_await(loom_receive("note")));
    return loom_ok(loom_format("[%s,%s,%s]", from_bool(loom_is_timeout(early)), first, second));
}

// Failures

static loom_result retries(loom_json input) {
    loom_retry quick = loom_attempts(3);
    quick.backoff_ms = 10;
    loom_op warm_up = loom_step("flaky", "3", .id = "warm-up", .retry = quick, .timeout_ms = 5000);
    loom_json recovered = LOOM_TRY(loom_await(warm_up));
    loom_result exhausted = loom_await(loom_step("flaky", "4", .retry = quick));
    loom_result slow = loom_await(loom_step("nap", "2000", .retry = loom_attempts(1), .timeout_ms = 50));
    return loom_ok(loom_format("[%s,%s,%s]", recovered, code(exhausted), code(slow)));
}

static loom_result declining(loom_json input) {
    return loom_await(loom_step("decline", NULL));
}

static loom_json over_limit(loom_result result) {
    loom_json limit = loom_field(loom_field(loom_root(result.failure)->data, "OverLimit"), "limit");
    return loom_format("[%s,%s]", code(result), limit);
}

static loom_result typed(loom_json input) {
    loom_json direct = over_limit(declining(NULL));
    return loom_ok(loom_format("[%s,%s]", direct, over_limit(loom_await(loom_child("declining", NULL)))));
}

// Sagas

static loom_result give_up(void) {
    return loom_permanent("gave_up", "on purpose", "7");
}

static loom_json report(loom_result result) {
    if (!result.failure) return "null";
    const char *failed = "";
    for (loom_failure *also = result.failure->failed_compensations; also; also = also->next) {
        failed = loom_format("%s%s%s", failed, loom_quote(loom_root(also)->code), also->next ? "," : "");
    }
    loom_json data = result.failure->data ? result.failure->data : "null";
    return loom_format("[%s,%s,[%s],%s]", loom_quote(result.failure->code), data, failed,
                       from_bool(loom_is_cancelled(result)));
}

static loom_result unwind_body(loom_saga *saga) {
    LOOM_TRY(loom_saga_step(saga, loom_step("double", "1"), "undo"));
    loom_on_failure(saga, loom_step("decline", NULL));
    LOOM_TRY(loom_saga_step(saga, loom_step("double", "2"), "undo"));
    return give_up();
}

static loom_result unwind(loom_json input) {
    loom_saga saga = {0};
    loom_result result = loom_saga_end(&saga, unwind_body(&saga));
    return loom_ok(report(result));
}

static loom_result hold(loom_saga *saga) {
    LOOM_TRY(loom_saga_step(saga, loom_step("double", "1"), "undo"));
    LOOM_TRY(loom_saga_step(saga, loom_step("double", "2"), "undo"));
    return loom_await(loom_gate("hold"));
}

// Without the Rust probe's timer around the saga: a timeout in C covers one operation.
static loom_result cancel_body(loom_json input) {
    loom_saga saga = {0};
    loom_emit("probe.report", report(loom_saga_end(&saga, hold(&saga))));
    return loom_ok(NULL);
}

static loom_result cancel_compensator(loom_json ms) {
    loom_saga saga = {0};
    loom_on_failure(&saga, loom_step("undo", "1"));
    loom_on_failure(&saga, loom_step("nap", ms));
    loom_emit("probe.report", report(loom_saga_end(&saga, give_up())));
    return loom_ok(NULL);
}

// Children

static loom_result family(loom_json input) {
    const char *only_double[] = {"double", NULL}, *nothing[] = {NULL};
    loom_op first = loom_child("doubling", "21", .id = "first", .grants = only_double);
    loom_json granted = LOOM_TRY(loom_await(first));
    loom_result denied = loom_await(loom_child("doubling", "1", .grants = nothing));
    loom_json last = LOOM_TRY(loom_await(loom_child("countdown", "2")));
    return loom_ok(loom_format("[%s,%s,%s]", granted, code(denied), last));
}

static loom_result doubling(loom_json n) {
    loom_json id = loom_quote(loom_execution_id());
    return loom_ok(loom_format("[%s,%s]", id, LOOM_TRY(loom_await(loom_step("double", n)))));
}

static loom_result forget(loom_json input) {
    loom_fire_and_forget(loom_child("waiting", NULL, .id = "background"));
    return loom_ok(NULL);
}

static loom_result waiting(loom_json input) {
    return loom_await(loom_gate("go", .answer_schema = STRING));
}

static loom_result wrong_call(unsigned number) {
    switch (number) {
    case 0:
        return loom_await(loom_step("echo", loom_format("[%f]", strtod("nan", NULL))));
    case 1:
        return loom_await(loom_step("echo", "\"caf\xE9\""));
    case 2:
        return loom_timeout(1, loom_sleep(-5));
    case 3:
        return loom_await(loom_sleep_until(time(NULL) + 3600));
    case 4:
        return loom_await(loom_child("doubling", "1", .timeout_ms = 5));
    case 5:
        return loom_await(loom_step("echo", "1", .answer_schema = STRING));
    case 6:
        return loom_parallel(0, NULL, 0);
    case 7:
        loom_emit("probe.average", "{\"a\":1,}");
        return loom_await(loom_step("undo", "99"));
    case 8:
        loom_surface_merge("ui", "totals", "[1]");
        return loom_ok(NULL);
    case 9:
        return loom_ok("unquoted");
    default:
        return loom_await(loom_step("echo", " {\"é😀\\u00e9\\n\" : [-0.5E+3, true, null, {}, []]} "));
    }
}

// Makes one wrong call in each of many sagas, and gives their failures.
static loom_result wrong_arguments(loom_json input) {
    const char *failures = "";
    for (unsigned number = 0;; number++) {
        loom_saga saga = {0};
        loom_on_failure(&saga, loom_step("undo", from_number(number)));
        const loom_failure *failure = loom_saga_end(&saga, wrong_call(number)).failure;
        if (!failure) return loom_ok(loom_format("[%s]", failures));
        loom_json text = loom_quote(loom_format("%s: %s", failure->code, failure->message));
        failures = loom_format("%s%s%s", failures, number ? "," : "", text);
    }
}

// clang-format off
LOOM_FLOWS(
    {.id = "raw", .run = raw},
    {.id = "big", .run = big, .input_schema = COUNT},
    {.id = "records", .run = records},
    {.id = "publish", .run = publish},
    {.id = "clock", .run = clocks},
    {.id = "entropy", .run = entropy},
    {.id = "ask", .run = ask, .input_schema = COUNT},
    {.id = "countdown", .run = countdown, .input_schema = COUNT},
    {.id = "other-name", .run = renamed, .version = "2.1.0"},
    {.id = "joined", .run = joined},
    {.id = "race", .run = race, .input_schema = COUNT},
    {.id = "wide", .run = wide, .input_schema = COUNT},
    {.id = "bounded", .run = bounded},
    {.id = "stale_receive", .run = stale_receive},
    {.id = "retries", .run = retries},
    {.id = "declining", .run = declining},
    {.id = "typed", .run = typed},
    {.id = "unwind", .run = unwind},
    {.id = "cancel_body", .run = cancel_body},
    {.id = "cancel_compensator", .run = cancel_compensator, .input_schema = COUNT},
    {.id = "family", .run = family},
    {.id = "doubling", .run = doubling, .input_schema = COUNT},
    {.id = "wrong_arguments", .run = wrong_arguments},
    {.id = "forget", .run = forget},
    {.id = "waiting", .run = waiting});

LOOM_TOOLS(
    {.id = "echo", .run = loom_ok},
    {.id = "double", .run = twice, .input_schema = COUNT},
    {.id = "nap", .run = nap, .input_schema = COUNT},
    {.id = "flaky", .run = flaky, .input_schema = COUNT},
    {.id = "decline", .run = decline},
    {.id = "undo", .run = undo, .input_schema = COUNT},
    {.id = "whoami", .run = whoami});
// clang-format on
