// The flows of the Rust probe's `requests.rs` that C can express, and flows that test C's nested waits.

#include <loom.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char COUNT[] = LOOM_JSON({"type": "integer", "minimum": 0});
static const char STRING[] = LOOM_JSON({"type": "string"});

static loom_json code(loom_result result) {
    return result.failure ? loom_quote(result.failure->code) : "null";
}

typedef struct {
    unsigned long total;
    unsigned long goal;
} fund_state;

static loom_result deposit(loom_json amount, void *context) {
    fund_state *state = context;
    state->total += strtoul(LOOM_TRY(loom_await(loom_step("double", amount))), NULL, 10);
    return loom_ok(loom_format("%lu", state->total));
}

static bool is_funded(void *context) {
    const fund_state *state = context;
    return state->total >= state->goal;
}

static loom_result fund(loom_json goal) {
    fund_state state = {.goal = strtoul(goal, NULL, 10)};
    loom_handle("deposit", deposit, &state);
    LOOM_TRY(loom_await(loom_until(is_funded, &state)));
    return loom_ok(loom_format("%lu", state.total));
}

static bool never(void *context) {
    return false;
}

// The payload of the request `end`, once it has come.
static char *ending;

static bool has_ending(void *context) {
    return ending;
}

static loom_result end(loom_json how, void *context) {
    ending = strdup(loom_unquote(how).bytes);
    return loom_ok(NULL);
}

static loom_result tell_generation(loom_json payload, void *generation) {
    return loom_ok(generation);
}

static loom_result ask(loom_json gate, void *context) {
    // A timeout makes the handler call `next`, which can deliver the flow's outcomes too.
    return loom_timeout(86400000, loom_gate(loom_unquote(gate).bytes));
}

static loom_result refuse(loom_json payload, void *context) {
    return loom_permanent("refused", "no", NULL);
}

static loom_result stuck(loom_json payload, void *context) {
    return loom_await(loom_until(never, NULL));
}

static loom_result garble(loom_json payload, void *context) {
    return loom_ok("{");
}

static loom_result desk(loom_json generation) {
    loom_handle("end", end, NULL);
    loom_handle("generation", tell_generation, (void *)generation);
    loom_handle("ask", ask, NULL);
    loom_handle("refuse", refuse, NULL);
    loom_handle("stuck", stuck, NULL);
    loom_handle("garble", garble, NULL);
    loom_result waited = loom_await(loom_until(has_ending, NULL));
    if (waited.failure) {
        LOOM_TRY(loom_await(loom_step("undo", generation)));
        return waited;
    }
    if (strcmp(ending, "continue") != 0) return loom_ok(generation);
    return loom_continue_as_new(loom_format("%lu", strtoul(generation, NULL, 10) + 1));
}

// Races the gate `first` against a message while handlers run. It then waits for a message.
static loom_result interrupted(loom_json input) {
    loom_handle("ask", ask, NULL);
    loom_op ops[] = {loom_gate("first"), loom_receive("note")};
    size_t winner;
    loom_json won = LOOM_TRY(loom_select(ops, 2, &winner));
    return loom_ok(loom_format("[%s,%s]", won, LOOM_TRY(loom_await(loom_receive("note")))));
}

static loom_result hopeless(loom_json input) {
    loom_emit("probe.early", code(loom_timeout(1, loom_until(never, NULL))));
    loom_emit("probe.late", code(loom_await(loom_until(never, NULL))));
    return loom_ok(NULL);
}

static loom_result nameless(loom_json input) {
    loom_handle("", refuse, NULL);
    return loom_await(loom_until(never, NULL));
}

static loom_result ballot(loom_json input) {
    return loom_await(loom_receive("votes"));
}

static loom_result donor(loom_json fund_id) {
    loom_set_attributes(loom_format(LOOM_JSON({"fund":%s,"draft":true}), fund_id));
    loom_json total = LOOM_TRY(loom_await(loom_call(loom_unquote(fund_id).bytes, "deposit", "5")));
    loom_json published = LOOM_TRY(loom_await(loom_publish("fund.grew", total, .id = "first")));
    loom_set_attributes(LOOM_JSON({"draft":null}));
    return loom_ok(loom_format("[%s,%s]", total, loom_field(published, "executions")));
}

static loom_result count(loom_json quoted_key) {
    const char *key = loom_unquote(quoted_key).bytes;
    loom_emit("probe.spliced",
              code(loom_await(loom_call_entity("counter", key, "add", "1,\"key\":\"other\""))));
    LOOM_TRY(loom_await(loom_call_entity("counter", key, "add", "3")));
    return loom_await(loom_call_entity("counter", key, "total", NULL));
}

static loom_result lingering(loom_json input) {
    return loom_await(loom_step("linger", NULL));
}

static loom_result linger(loom_json input) {
    while (!loom_tool_is_cancelled()) {
        loom_tool_progress(".");
        usleep(5000);
    }
    loom_tool_emit("probe.noticed", "true");
    return loom_ok(NULL);
}

// clang-format off
LOOM_FLOWS(
    {.id = "fund", .run = fund, .input_schema = COUNT,
     .requests = LOOM_REQUESTS({.name = "deposit", .input_schema = COUNT, .output_schema = COUNT})},
    {.id = "ballot", .run = ballot, .topics = LOOM_TOPICS({.name = "votes", .schema = COUNT})},
    {.id = "desk", .run = desk, .input_schema = COUNT,
     .requests = LOOM_REQUESTS({.name = "end", .input_schema = STRING},
                               {.name = "ask", .input_schema = STRING},
                               {.name = "refuse"})},
    {.id = "interrupted", .run = interrupted},
    {.id = "hopeless", .run = hopeless},
    {.id = "nameless", .run = nameless},
    {.id = "donor", .run = donor, .input_schema = STRING},
    {.id = "count", .run = count, .input_schema = STRING},
    {.id = "lingering", .run = lingering});
// clang-format on

LOOM_TOOLS({.id = "linger", .run = linger});
