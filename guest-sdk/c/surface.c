// Surfaces, which are JSON documents that a flow publishes. Each call emits a patch, which the host validates
// and applies.

#include "internal.h"

// If `value` is NULL, the patch has no "value" key.
static void emit_patch(const char *surface, const char *op, const char *path, loom_json value) {
    if (!loom_check_or_defer(surface && path, "a surface's name or path is NULL")) return;
    if (!loom_check_or_defer(loom_is_json(value), "a surface's value is not JSON in UTF-8")) return;
    size_t mark = loom_mark();
    loom_emit("SURFACE_PATCH",
              loom_format("{\"surface\":%s,\"op\":\"%s\",\"path\":%s%s%s}", loom_quote(surface), op,
                          loom_quote(path), value ? ",\"value\":" : "", value ? value : ""));
    loom_release(mark);
}

void loom_surface_set(const char *surface, const char *path, loom_json value) {
    emit_patch(surface, "set", path, json_or_null(value));
}

void loom_surface_merge(const char *surface, const char *path, loom_json object) {
    emit_patch(surface, "merge", path, object);
}

void loom_surface_append(const char *surface, const char *path, loom_json value) {
    emit_patch(surface, "append", path, json_or_null(value));
}

void loom_surface_remove(const char *surface, const char *path) {
    emit_patch(surface, "remove", path, NULL);
}

void loom_surface_increment(const char *surface, const char *path, loom_json number) {
    emit_patch(surface, "increment", path, number);
}
