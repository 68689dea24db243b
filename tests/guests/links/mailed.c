// Mailing an approval link. The Rust and Python probes have the same flow.

#include <loom.h>

static const char APPROVAL[] =
    LOOM_JSON({"type": "object", "properties": {"approved": {"type": "boolean"}}, "required": ["approved"]});
static const char MAIL[] = LOOM_JSON({"link": {"gate": "approval", "for": "ann@example.com"}});

static loom_result mailed(loom_json cents) {
    loom_json view = loom_format("{\"cents\":%s}", cents);
    loom_op ops[] = {loom_gate("approval", .view = view, .answer_schema = APPROVAL), loom_step("mail", MAIL)};
    loom_json both = LOOM_TRY(loom_parallel(2, ops, 2));
    size_t count;
    return loom_ok(loom_field(loom_items(both, &count)[0], "approved"));
}

LOOM_FLOWS({.id = "mailed", .run = mailed});
