#include <loom.h>

static const char PERSON[] =
    LOOM_JSON({"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]});

static loom_result hello(loom_json person) {
    return loom_await(loom_step("greet", person));
}

static loom_result greet(loom_json person) {
    loom_text name = loom_unquote(loom_field(person, "name"));
    return loom_ok(loom_format("\"Hello, %s!\"", loom_escape(name.bytes, name.length)));
}

LOOM_FLOWS({.id = "hello", .run = hello, .description = "Greets a person by name.", .input_schema = PERSON});
LOOM_TOOLS({.id = "greet", .run = greet, .description = "Composes a greeting.", .input_schema = PERSON});
