// The component's side of `describe`, `run` and `call`.
//
// An instance serves one call, so nothing is released here. The bindings free the copies that it returns.

#include "internal.h"

// `LOOM_FLOWS` and `LOOM_TOOLS` replace these.
__attribute__((weak)) const loom_export loom_flows[] = {{0}};
__attribute__((weak)) const loom_export loom_tools[] = {{0}};

static void describe(const loom_export *exports, app_string_t *json) {
    loom_buffer list;
    FILE *out = loom_begin(&list);
    fputc('[', out);
    for (const loom_export *it = exports; it->id; it++) {
        fprintf(out, "%s{\"id\":%s", it == exports ? "" : ",", loom_quote(it->id));
        if (it->description) fprintf(out, ",\"description\":%s", loom_quote(it->description));
        if (it->version) fprintf(out, ",\"version\":%s", loom_quote(it->version));
        if (it->input_schema) fprintf(out, ",\"inputSchema\":%s", it->input_schema);
        if (it->output_schema) fprintf(out, ",\"outputSchema\":%s", it->output_schema);
        fputc('}', out);
    }
    fputc(']', out);
    app_string_dup(json, loom_finish(&list).bytes);
}

static loom_result dispatch(const loom_export *exports, app_string_t *id, app_string_t *input) {
    // `exit` never runs, so nothing would flush a buffer.
    setvbuf(stdout, NULL, _IONBF, 0);
    const char *name = loom_take(id);
    for (const loom_export *it = exports; it->id; it++) {
        if (strcmp(it->id, name) == 0) return loom_add_postponed(it->run(loom_take(input)));
    }
    return loom_permanent("not_found", loom_format("this component does not export `%s`", name), NULL);
}

// Fills in `value` or `failure`, and says whether it was `value`.
static bool give(loom_result result, app_string_t *value, loom_kernel_types_failure_t *failure) {
    const loom_failure *from = result.failure;
    if (!from) {
        app_string_dup(value, or_null(result.value));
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
    return give(result, result.continued ? &ending->val.continued : &ending->val.completed, failure);
}

void exports_loom_kernel_tool_describe(app_string_t *json) {
    describe(loom_tools, json);
}

bool exports_loom_kernel_tool_call(app_string_t *id, app_string_t *input, app_string_t *output,
                                   loom_kernel_types_failure_t *failure) {
    loom_result result = dispatch(loom_tools, id, input);
    loom_require(!result.continued, "only a flow can continue as new");
    return give(result, output, failure);
}
