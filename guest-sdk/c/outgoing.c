// Builds the inputs of the built-in tools `loom.call` and `loom.publish`.
//
// If a payload is not JSON, these functions return that payload, so that the step fails with `loom.invalid`.
// Pasted into an object, such text could become valid and add keys to it.

#include "internal.h"

loom_json loom_call_input(const char *execution_id, const char *request, loom_json payload) {
    if (!loom_is_json(payload)) return payload;
    return loom_format("{\"to\":%s,\"name\":%s,\"payload\":%s}", loom_quote(execution_id),
                       loom_quote(request), json_or_null(payload));
}

loom_json loom_entity_input(const char *flow, const char *key, const char *request, loom_json payload) {
    if (!loom_is_json(payload)) return payload;
    return loom_format("{\"entity\":%s,\"key\":%s,\"name\":%s,\"payload\":%s}", loom_quote(flow),
                       loom_quote(key), loom_quote(request), json_or_null(payload));
}

loom_json loom_event_input(loom_event event) {
    if (!loom_is_json(event.payload)) return event.payload;
    loom_buffer input;
    FILE *out = loom_buffer_open(&input);
    fprintf(out, "{\"type\":%s,\"payload\":%s", loom_quote(event.type), json_or_null(event.payload));
    if (event.id) fprintf(out, ",\"id\":%s", loom_quote(event.id));
    if (event.subject) fprintf(out, ",\"subject\":%s", loom_quote(event.subject));
    fputc('}', out);
    return loom_buffer_close(&input).bytes;
}
