// Implements the component's exports: `describe`, `run` and `call`.
//
// An instance serves only one call, so this file never releases memory. The exports return copies of their
// results, which the bindings free.

#include "internal.h"

// These empty lists are the defaults. `LOOM_FLOWS` and `LOOM_TOOLS` override them at link time.
__attribute__((weak)) const loom_export loom_flows[] = {{0}};
__attribute__((weak)) const loom_export loom_tools[] = {{0}};

static void describe_requests(const loom_request *requests, FILE *out) {
    fputs(",\"requests\":{", out);
    for (const loom_request *request = requests; request->name; request++) {
        fprintf(out, "%s%s:{", request == requests ? "" : ",", loom_quote(request->name));
        if (request->input_schema) fprintf(out, "\"inputSchema\":%s", request->input_schema);
        if (request->input_schema && request->output_schema) fputc(',', out);
        if (request->output_schema) fprintf(out, "\"outputSchema\":%s", request->output_schema);
        fputc('}', out);
    }
    fputc('}', out);
}

static void describe_topics(const loom_topic *topics, FILE *out) {
    fputs(",\"topics\":{", out);
    for (const loom_topic *topic = topics; topic->name; topic++) {
        loom_json schema = topic->schema ? topic->schema : "{}";
        fprintf(out, "%s%s:%s", topic == topics ? "" : ",", loom_quote(topic->name), schema);
    }
    fputc('}', out);
}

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
        if (entry->requests) describe_requests(entry->requests, out);
        if (entry->topics) describe_topics(entry->topics, out);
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

void exports_loom_kernel_flow_describe(app_string_t *json) {
    describe(loom_flows, json);
}

bool exports_loom_kernel_flow_run(app_string_t *id, app_string_t *input, loom_kernel_types_ending_t *ending,
                                  loom_kernel_types_failure_t *failure) {
    loom_result result = dispatch(loom_flows, id, input);
    loom_stop_accepting();
    ending->tag = result.continued ? LOOM_KERNEL_TYPES_ENDING_CONTINUED : LOOM_KERNEL_TYPES_ENDING_COMPLETED;
    return loom_copy_to_host(result, result.continued ? &ending->val.continued : &ending->val.completed,
                             failure);
}

void exports_loom_kernel_tool_describe(app_string_t *json) {
    describe(loom_tools, json);
}

bool exports_loom_kernel_tool_call(app_string_t *id, app_string_t *input, app_string_t *output,
                                   loom_kernel_types_failure_t *failure) {
    loom_result result = dispatch(loom_tools, id, input);
    loom_require(!result.continued, "only a flow can continue as new");
    return loom_copy_to_host(result, output, failure);
}
