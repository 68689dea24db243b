// Keeps the flow's handlers, and runs one for each request. `waiting.c` decides when.

#include "internal.h"

// The host traps if a handler's name is longer.
#define MAX_NAME_BYTES 1024

typedef struct registration {
    struct registration *older;
    loom_handler handler;
    void *context;
    char name[];
} registration;

static registration *newest;

static registration *find_registration(const char *name) {
    registration *found = newest;
    while (found && strcmp(found->name, name) != 0) found = found->older;
    return found;
}

void loom_handle(const char *name, loom_handler handler, void *context) {
    if (!loom_check_or_defer(handler, "the handler is NULL")) return;
    if (!loom_check_or_defer(loom_is_name(name) && strlen(name) <= MAX_NAME_BYTES,
                             "the handler's name is empty, is too long, is not UTF-8, "
                             "contains a control character or starts with `__loom`")) {
        return;
    }
    registration *entry = find_registration(name);
    if (!entry) {
        entry = malloc(sizeof *entry + strlen(name) + 1);
        loom_require(entry, "out of memory");
        strcpy(entry->name, name);
        entry->older = newest;
        newest = entry;
    }
    entry->handler = handler;
    entry->context = context;
    app_string_t text = borrow_string(name);
    // With no schema here, the host uses the one in the flow's `requests`.
    loom_kernel_requests_register(&text, NULL);
}

bool loom_has_handlers(void) {
    return newest;
}

// Replaces a result that would make the host trap, because a handler's mistake must fail only its request.
static loom_result checked_reply(loom_result result) {
    const loom_failure *failure = result.failure;
    if (failure) {
        bool is_valid =
            loom_is_utf8(failure->code) && loom_is_utf8(failure->message) && loom_is_json(failure->data);
        return is_valid ? result
                        : loom_invalid("the handler's failure is not UTF-8, or its data is not JSON");
    }
    if (result.continued) return loom_invalid("a handler cannot continue as new; only its flow can");
    return loom_is_json(result.value) ? result : loom_invalid("the handler's output is not JSON in UTF-8");
}

void loom_serve(loom_host_handle accept, loom_json request) {
    // The host hands over only the requests whose names are registered.
    const registration *entry = find_registration(loom_unquote(loom_field(request, "name")).bytes);
    loom_result result = entry->handler(loom_field(request, "payload"), entry->context);
    result = checked_reply(loom_apply_deferred_error(result));

    loom_kernel_types_outcome_t outcome = {0};
    outcome.is_err = !loom_copy_to_host(result, &outcome.val.ok, &outcome.val.err);
    // If the reply is too large, the host gives this failure to the caller instead.
    loom_kernel_types_failure_t replacement;
    if (!loom_kernel_requests_reply(accept, &outcome, NULL, &replacement)) {
        loom_kernel_types_failure_free(&replacement);
    }
    loom_kernel_types_outcome_free(&outcome);
}
