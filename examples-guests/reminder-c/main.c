// Reminds someone of a task until they say that it is done.

#include <loom.h>
#include <stdio.h>
#include <stdlib.h>

static const char TASK[] =
    LOOM_JSON({"type": "object", "required": ["text", "everySeconds", "times"], "properties": {
                  "text": {"type": "string"},
                  "everySeconds": {"type": "integer", "minimum": 0, "maximum": 31536000},
                  "times": {"type": "integer", "minimum": 1, "maximum": 100000}}});

// `strtod`, as a schema lets `5.0` and `5e0` pass for an integer.
static unsigned integer(loom_json object, const char *key) {
    return strtod(loom_field(object, key), NULL);
}

static loom_result reminder(loom_json task) {
    unsigned times = integer(task, "times");
    uint64_t pause_ms = integer(task, "everySeconds") * 1000ULL;
    size_t mark = loom_mark();
    for (unsigned sent = 1; sent <= times; sent++) {
        LOOM_TRY(loom_await(loom_step("notify", loom_field(task, "text"))));
        loom_result answer = loom_timeout(pause_ms, loom_receive("done"));
        if (!loom_is_timeout(answer)) {
            LOOM_TRY(answer);
            return loom_ok(loom_format(LOOM_JSON({"done":true,"reminders":%u}), sent));
        }
        loom_release(mark);
    }
    return loom_ok(loom_format(LOOM_JSON({"done":false,"reminders":%u}), times));
}

static loom_result notify(loom_json message) {
    loom_text text = loom_unquote(message);
    printf("Reminder: %s\n", text.bytes);
    return loom_ok(NULL);
}

LOOM_FLOWS({.id = "reminder", .run = reminder, .input_schema = TASK});
LOOM_TOOLS({.id = "notify", .run = notify, .input_schema = LOOM_JSON({"type": "string"})});
