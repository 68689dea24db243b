// Implements the component's exports: `describe`, `run` and `call`.
//
// An instance serves only one call, so this file never releases memory. The exports return copies of their
// results, which the bindings free.

#include "internal.h"

// These empty lists are the defaults. `LOOM_FLOWS` and `LOOM_TOOLS` override them at link time.
__attribute__((weak)) const loom_export loom_flows[] = {{0}};
__attribute__((weak)) const loom_export loom_tools[] = {{0}};

static void describe(const loom_export *exports, app_string_t *json) {
    loom_buffer list;
    FILE *out = loom_buffer_open(&list);
    fputc('[', out);
    for (const loom_export *entry = exports; entry->id; entry++) {
        fprintf(out, "%s{\"id\":%s", entry == exports ? "" : ",", loom_quote(entry->id));
        if (entry->description) fprintf(out, ",\"description\":%s", loom_quote(entry->description));
        if (entry->version) fprintf(out, ",\"version\":%s", loom_quote(entry->version));
        if (entry->input_schema) fprintf(out, ",\"inputSchema\":%s", entry->input_schema);
        if (entry->output_schema) fprintf(out, ",\"outputSchema\":%s", entry->output_schema);
        fputc('}', out);
    }
    fputc(']', out);
    app_string_dup(json, loom_buffer_close(&list).bytes);
}

static loom_result dispatch(const loom_export *exports, app_string_t *id, app_string_t *input) {
    // Turn off buffering. A component never calls `exit`, so buffered output would not be flushed.
    setvbuf(stdout, NULL, _IONBF, 0);
    const char *name = loom_take_string(id);
    for (const loom_export *entry = exports; entry->id; entry++) {
        if (strcmp(entry->id, name) != 0) continue;
        loom_result result = entry->run(loom_take_string(input));
        return loom_apply_deferred_error(result);
    }
    return loom_permanent("not_found", loom_format("this component does not export `%s`", name), NULL);
}

// Copies `result` into either `value` or `failure`. Returns true if it is a success.
static bool copy_to_host(loom_result result, app_string_t *value, loom_kernel_types_failure_t *failure) {
    const loom_failure *from = result.failure;
    if (!from) {
        app_string_dup(value, json_or_null(result.value));
        return true;
    }
    app_string_dup(&failure->code, from->code);
    app_string_dup(&failure->message, from->message);
    failure->data.is_some = from->data != NULL;
    if (from->data) app_string_dup(&failure->data.val, from->data);
    failure->kind = from->kind;
    failure->retry_after_ms = (app_option_u64_t){from->retry_after_ms > 0, from->retry_after_ms};
    return false;
}

void exports_loom_kernel_flow_describe(app_string_t *json) {
    describe(loom_flows, json);
}

bool exports_loom_kernel_flow_run(app_string_t *id, app_string_t *input, loom_kernel_types_ending_t *ending,
                                  loom_kernel_types_failure_t *failure) {
    loom_result result = dispatch(loom_flows, id, input);
    ending->tag = result.continued ? LOOM_KERNEL_TYPES_ENDING_CONTINUED : LOOM_KERNEL_TYPES_ENDING_COMPLETED;
    return copy_to_host(result, result.continued ? &ending->val.continued : &ending->val.completed, failure);
}

void exports_loom_kernel_tool_describe(app_string_t *json) {
    describe(loom_tools, json);
}

bool exports_loom_kernel_tool_call(app_string_t *id, app_string_t *input, app_string_t *output,
                                   loom_kernel_types_failure_t *failure) {
    loom_result result = dispatch(loom_tools, id, input);
    loom_require(!result.continued, "only a flow can continue as new");
    return copy_to_host(result, output, failure);
}
