// State that a flow publishes. The host validates the patches and folds them.

#include "internal.h"

// A NULL `value` leaves the key out.
static void patch(const char *surface, const char *op, const char *path, loom_json value) {
    if (!loom_expect(surface && path, "a surface's name or path is NULL")) return;
    if (!loom_expect(loom_is_json(value), "a surface's value is not JSON in UTF-8")) return;
    size_t mark = loom_mark();
    loom_emit("SURFACE_PATCH",
              loom_format("{\"surface\":%s,\"op\":\"%s\",\"path\":%s%s%s}", loom_quote(surface), op,
                          loom_quote(path), value ? ",\"value\":" : "", value ? value : ""));
    loom_release(mark);
}

void loom_surface_set(const char *surface, const char *path, loom_json value) {
    patch(surface, "set", path, or_null(value));
}

void loom_surface_merge(const char *surface, const char *path, loom_json object) {
    patch(surface, "merge", path, object);
}

void loom_surface_append(const char *surface, const char *path, loom_json value) {
    patch(surface, "append", path, or_null(value));
}

void loom_surface_remove(const char *surface, const char *path) {
    patch(surface, "remove", path, NULL);
}

void loom_surface_increment(const char *surface, const char *path, loom_json number) {
    patch(surface, "increment", path, number);
}
